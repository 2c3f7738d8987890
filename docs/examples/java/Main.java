import static java.util.Map.entry;
import static java.util.stream.Collectors.joining;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.IntStream;

/** Prints as JSON what an engine on MLX needs of a model's RoPE. */
public final class Main {
  private static final String USAGE = """
      usage: layers MODEL [LENGTH]
             prompt MODEL input_ids=LIST [attention_mask=LIST] [image_grid_thw=LIST]
                    [video_grid_thw=LIST] [second_per_grid_ts=LIST]
      A LIST is numbers with commas between them.""";

  /** The plan must serve the generated tokens too. */
  private static final long MAX_NEW_TOKENS = 1024;

  private Main() {}

  /** The job of a text model's loader: each layer's arguments for MLX's op. */
  private static String layers(Path path, long length) {
    try (var model = Ropekit.Model.load(path, length)) {
      List<String> layers = new ArrayList<>();
      for (Optional<Ropekit.Plan> layer : model.layers()) {
        layers.add(layer
            .map(plan -> layerJson(plan, plan.mlxRope(Ropekit.MlxInput.ANY)))
            .orElse("null"));
      }

      Ropekit.ModelFields fields = model.fields();
      return object(
          entry("version", text(Ropekit.version())),
          entry("model_type", text(fields.modelType())),
          entry("trained_length", fields.trainedLength()),
          entry("layers", layers));
    }
  }

  /** The job of Qwen3-VL's prefill: the tables that all layers share, and how to decode after. */
  private static String prefill(Path path, Ropekit.Prompt prompt) {
    try (var model = Ropekit.Model.load(path, prompt.inputIds().length + MAX_NEW_TOKENS)) {
      Ropekit.Positions positions = model.positions(prompt);
      Ropekit.Plan plan = model.layers().stream().flatMap(Optional::stream).findFirst()
          .orElseThrow(() -> new IllegalArgumentException("no layer has RoPE"));
      Ropekit.Tables tables = plan.tables(positions.ids());
      Ropekit.MlxRope decode = plan.mlxRope(Ropekit.MlxInput.TEXT_ONLY);

      int tokens = prompt.inputIds().length;
      return object(
          entry("positions", rows(positions.ids(), 3)),
          entry("delta", positions.delta()),
          entry("decode_position", positions.decodePosition()),
          entry("image_tokens", Arrays.toString(positions.imageTokens())),
          entry("video_tokens", Arrays.toString(positions.videoTokens())),
          entry("cos", rows(tables.cos(), tokens)),
          entry("sin", rows(tables.sin(), tokens)),
          entry("decode", layerJson(plan, decode)));
    }
  }

  private static String layerJson(Ropekit.Plan plan, Ropekit.MlxRope rope) {
    String mlx = object(
        entry("dims", rope.dims()),
        entry("traditional", rope.traditional()),
        entry("base", rope.base().map(String::valueOf).orElse("null")),
        entry("scale", rope.scale()),
        entry("freqs", rope.freqs().map(Arrays::toString).orElse("null")),
        entry("gain", rope.gain()));
    Ropekit.PlanFields fields = plan.fields();
    return object(
        entry("scheme", text(fields.scheme())),
        entry("theta", fields.theta()),
        entry("max_length", fields.maxLength()),
        entry("softmax_multiplier", fields.softmaxMultiplier()),
        entry("rotary_offset", fields.rotaryOffset()),
        entry("axis", Arrays.toString(fields.axis())),
        entry("phase_whole",
            Arrays.stream(fields.phaseWhole()).mapToObj(Integer::toUnsignedLong).toList()),
        entry("phase_fraction", Arrays.toString(fields.phaseFraction())),
        entry("mlx", mlx));
  }

  private static List<String> rows(int[] values, int count) {
    int width = values.length / count;
    return IntStream.range(0, count)
        .mapToObj(i -> Arrays.toString(Arrays.copyOfRange(values, i * width, (i + 1) * width)))
        .toList();
  }

  private static List<String> rows(float[] values, int count) {
    int width = values.length / count;
    return IntStream.range(0, count)
        .mapToObj(i -> Arrays.toString(Arrays.copyOfRange(values, i * width, (i + 1) * width)))
        .toList();
  }

  /** Escapes all but plain ASCII, so that the output is the same in each locale. */
  private static String text(String value) {
    var json = new StringBuilder("\"");
    for (char c : value.toCharArray()) {
      boolean isPlain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
      json.append(isPlain ? String.valueOf(c) : "\\u" + HexFormat.of().toHexDigits(c));
    }
    return json.append('"').toString();
  }

  /** The toString of finite numbers, and of lists, is JSON in each locale and loses no bit. */
  private static String object(Map.Entry<?, ?>... members) {
    return Arrays.stream(members)
        .map(member -> "\"" + member.getKey() + "\": " + member.getValue())
        .collect(joining(", ", "{", "}"));
  }

  private static int[] integers(String[] values) {
    return Arrays.stream(values).mapToInt(Integer::parseInt).toArray();
  }

  private static Ropekit.Prompt parsePrompt(List<String> arguments) {
    Map<String, String[]> lists = new HashMap<>();
    for (String name : List.of(
        "input_ids", "attention_mask", "image_grid_thw", "video_grid_thw", "second_per_grid_ts")) {
      lists.put(name, new String[0]);
    }
    for (String argument : arguments) {
      String[] parts = argument.split("=", 2);
      if (parts.length != 2 || !lists.containsKey(parts[0])) {
        throw new IllegalArgumentException(USAGE);
      }
      lists.put(parts[0], parts[1].split(",", -1));
    }
    if (lists.get("input_ids").length == 0) {
      throw new IllegalArgumentException(USAGE);
    }
    return new Ropekit.Prompt(
        integers(lists.get("input_ids")),
        integers(lists.get("attention_mask")),
        integers(lists.get("image_grid_thw")),
        integers(lists.get("video_grid_thw")),
        Arrays.stream(lists.get("second_per_grid_ts")).mapToDouble(Double::parseDouble).toArray());
  }

  private static String run(String[] args) {
    if ((args.length == 2 || args.length == 3) && args[0].equals("layers")) {
      return layers(Path.of(args[1]), args.length == 3 ? Long.parseLong(args[2]) : 0);
    }
    if (args.length > 2 && args[0].equals("prompt")) {
      return prefill(Path.of(args[1]), parsePrompt(List.of(args).subList(2, args.length)));
    }
    throw new IllegalArgumentException(USAGE);
  }

  private static void fail(String message) {
    System.err.println("error: " + message);
    System.exit(1);
  }

  /** Does the job that {@code args} names, or exits with 1. */
  public static void main(String[] args) {
    try {
      System.out.println(run(args));
    } catch (Ropekit.RopekitException e) {
      fail(e.getMessage() + " (" + e.kind() + ")");
    } catch (NumberFormatException e) {
      fail(USAGE);
    } catch (IllegalArgumentException e) {
      fail(e.getMessage());
    }
    if (System.out.checkError()) {
      fail("the output could not be written");
    }
  }
}
