import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.Function;

/** A safe wrapper of ropekit's C library, for an engine on MLX. It needs JDK 22 or newer. */
public final class Ropekit {
  private Ropekit() {}

  /** The library's error codes. {@code OTHER} is one of a later release. */
  public enum ErrorKind { INVALID_SPEC, INVALID_ARGUMENT, INVALID_CONFIG, UNSUPPORTED, IO, OTHER }

  /** Why a call failed. */
  public static final class RopekitException extends RuntimeException {
    private static final long serialVersionUID = 1;
    private final ErrorKind kind;

    private RopekitException(ErrorKind kind, String message) {
      super(message);
      this.kind = kind;
    }

    /** The library's code for this error. */
    public ErrorKind kind() {
      return kind;
    }
  }

  /**
   * What a model is.
   *
   * @param modelType the config's outermost one, or GGUF's architecture
   * @param trainedLength in tokens, or 0 if the file has none
   */
  public record ModelFields(String modelType, long trainedLength) {}

  /**
   * One prompt, as a transformers processor gives it. A list that it lacks is empty.
   *
   * @param attentionMask 1 for a token and 0 for padding
   * @param imageGridThw the frames, height and width of each image, in patches
   * @param videoGridThw the same of each video
   * @param secondPerGridTs one for each video, if the processor gives them, as Qwen2.5-VL's does
   */
  public record Prompt(int[] inputIds, int[] attentionMask, int[] imageGridThw, int[] videoGridThw,
      double[] secondPerGridTs) {}

  /**
   * Where a prompt's tokens lie.
   *
   * @param ids [3, tokens]: time, height and width
   * @param delta transformers' rope_deltas, which counts from the tokens that are not padding
   * @param decodePosition of the first generated token on all axes, however the prompt is padded
   * @param imageTokens the indices into inputIds of the tokens that stand for the images' features
   * @param videoTokens the same for the videos' features
   */
  public record Positions(
      int[] ids, long delta, long decodePosition, int[] imageTokens, int[] videoTokens) {}

  /**
   * What a plan is.
   *
   * @param scheme a rope_type such as "yarn", to show or log
   * @param theta before any scaling, to show or log
   * @param rotaryOffset the first dim of a head that rotates
   * @param rotaryDim how many dims of a head rotate
   * @param isAdjacent whether the two dims of a pair are adjacent, or half of rotaryDim apart
   * @param axisCount how many positions a token has: 1, or 3 for MRoPE
   * @param maxLength for a sequence with more tokens, load the model again with its length
   * @param softmaxMultiplier the engine must multiply its softmax scale by this
   * @param axis the axis of positions that each pair follows
   * @param phaseWhole each pair's frequency in 2^-32 turns per position: the whole part, unsigned
   * @param phaseFraction the rest of that frequency
   */
  public record PlanFields(String scheme, double theta, int rotaryOffset, int rotaryDim,
      boolean isAdjacent, int axisCount, long maxLength, double softmaxMultiplier, int[] axis,
      int[] phaseWhole, float[] phaseFraction) {}

  /** What the engine promises of the tokens that it gives to MLX's op. */
  public enum MlxInput {
    /** Nothing is promised. */
    ANY,
    /** Each token has one position on all axes, as in MRoPE's decode. */
    TEXT_ONLY,
    /** A head holds only the dims that rotate, as DeepSeek's q_pe. */
    WINDOW_ONLY
  }

  /**
   * The arguments of MLX's fast rope op, and the gain, which that op lacks.
   *
   * @param dims the first dims of a head rotate
   * @param traditional whether the two dims of a pair are adjacent
   * @param base exactly one of base and freqs is present
   * @param scale the op multiplies positions by this
   * @param freqs [dims / 2], in positions per radian
   * @param gain multiply the first dims of Q and of K by this
   */
  public record MlxRope(int dims, boolean traditional, Optional<Float> base, float scale,
      Optional<float[]> freqs, float gain) {}

  /** Cos and sin for each dim that rotates, as [tokens, rotaryDim]. The gain is in them. */
  public record Tables(float[] cos, float[] sin) {}

  /** The library's version, as MAJOR.MINOR.PATCH. */
  public static String version() {
    return CApi.copyText((MemorySegment) CApi.invoke(CApi.VERSION));
  }

  /**
   * A checkpoint's RoPE. Any number of threads may share it. Once it is closed, it and its plans
   * throw IllegalStateException.
   */
  public static final class Model implements AutoCloseable {
    private final MemorySegment handle;
    // An arena would guard the handle only as an argument, and not as a pointer in a struct.
    private final ReadWriteLock lock = new ReentrantReadWriteLock();
    private boolean isClosed;

    private Model(MemorySegment handle) {
      this.handle = handle;
    }

    /**
     * Reads a config, a GGUF file or a checkpoint folder.
     *
     * @param length picks the plans of LongRoPE and dynamic NTK: the largest position plus one, or
     *     0 for a short sequence
     * @throws RopekitException if the file is unreadable or not understood, or its path is not text
     */
    public static Model load(Path path, long length) {
      // A Path has no NUL, but its text names another file if its bytes could not be decoded.
      String text = path.toString();
      if (text.indexOf('\uFFFD') >= 0) {
        throw new RopekitException(
            ErrorKind.INVALID_ARGUMENT, "the path " + text + " is not UTF-8, or the locale is not");
      }
      try (Arena arena = Arena.ofConfined()) {
        MemorySegment out = arena.allocate(ADDRESS);
        call(CApi.LOAD_CONFIG, arena.allocateFrom(text), length, out);
        return new Model(out.get(ADDRESS, 0));
      }
    }

    /** Copies what the model is. */
    public ModelFields fields() {
      return whileOpen(arena -> {
        var raw = CApi.Struct.sized(arena, CApi.MODEL_FIELDS);
        call(CApi.READ_MODEL, handle, raw.memory());
        return new ModelFields(
            CApi.copyText(raw.get("model_type", MemorySegment.class)),
            raw.get("trained_length", Long.class));
      });
    }

    /** The plan of each text layer, which is empty for a layer without RoPE. */
    public List<Optional<Plan>> layers() {
      return whileOpen(arena -> {
        List<Optional<Plan>> layers = new ArrayList<>();
        MemorySegment out = arena.allocate(ADDRESS);
        int count = (int) CApi.invoke(CApi.LAYER_COUNT, handle);
        for (int layer = 0; layer < count; layer++) {
          call(CApi.LAYER_PLAN, handle, layer, out);
          var plan = new Plan(this, out.get(ADDRESS, 0));
          layers.add(plan.fields().rotaryDim() > 0 ? Optional.of(plan) : Optional.empty());
        }
        return layers;
      });
    }

    /**
     * The positions of a prompt with images and videos.
     *
     * @throws RopekitException for a text model, for fractional positions, and if the grids do not
     *     match the tokens
     */
    public Positions positions(Prompt prompt) {
      return whileOpen(arena -> {
        MemorySegment raw = CApi.Struct.sized(arena, CApi.PROMPT)
            .set("model", handle)
            .setArray("input_ids", prompt.inputIds(), arena)
            .setArray("attention_mask", prompt.attentionMask(), arena)
            .setArray("image_grid_thw", prompt.imageGridThw(), arena)
            .setArray("video_grid_thw", prompt.videoGridThw(), arena)
            .setArray("second_per_grid_ts", prompt.secondPerGridTs(), arena)
            .memory();
        long tokens = prompt.inputIds().length;
        MemorySegment ids = arena.allocate(JAVA_INT, 3 * tokens);
        MemorySegment delta = arena.allocate(JAVA_DOUBLE);
        MemorySegment decodePosition = arena.allocate(JAVA_DOUBLE);
        call(CApi.PROMPT_POSITIONS, raw, ids, 3 * tokens, CApi.ROPEKIT_I32, delta);
        call(CApi.DECODE_POSITION, raw, 0L, decodePosition);
        // The casts are exact, since the library refuses fractional positions as I32.
        return new Positions(
            ids.toArray(JAVA_INT),
            (long) delta.get(JAVA_DOUBLE, 0),
            (long) decodePosition.get(JAVA_DOUBLE, 0),
            mediaTokens(arena, raw, CApi.ROPEKIT_IMAGE, tokens),
            mediaTokens(arena, raw, CApi.ROPEKIT_VIDEO, tokens));
      });
    }

    /** Waits for the calls in other threads, and frees the model. A second close does nothing. */
    @Override
    public void close() {
      lock.writeLock().lock();
      try {
        if (!isClosed) {
          isClosed = true;
          CApi.invoke(CApi.FREE_MODEL, handle);
        }
      } finally {
        lock.writeLock().unlock();
      }
    }

    /** Keeps the model alive for {@code body}, and gives it an arena for its arguments. */
    private <T> T whileOpen(Function<Arena, T> body) {
      lock.readLock().lock();
      try (Arena arena = Arena.ofConfined()) {
        if (isClosed) {
          throw new IllegalStateException("the model is closed");
        }
        return body.apply(arena);
      } finally {
        lock.readLock().unlock();
      }
    }

    private static int[] mediaTokens(Arena arena, MemorySegment prompt, int medium, long room) {
      MemorySegment indices = arena.allocate(JAVA_INT, room);
      MemorySegment count = arena.allocate(JAVA_LONG);
      call(CApi.MEDIA_TOKENS, prompt, medium, indices, room, count);
      return indices.asSlice(0, count.get(JAVA_LONG, 0) * Integer.BYTES).toArray(JAVA_INT);
    }
  }

  /** A layer's RoPE, which serves until its model is closed. */
  public static final class Plan {
    private final Model model;
    private final MemorySegment handle;

    private Plan(Model model, MemorySegment handle) {
      this.model = model;
      this.handle = handle;
    }

    /** Copies what the plan is. */
    public PlanFields fields() {
      return model.whileOpen(arena -> {
        var raw = CApi.Struct.sized(arena, CApi.PLAN_FIELDS);
        call(CApi.READ_PLAN, handle, raw.memory());
        long listBytes = raw.get("rotary_dim", Integer.class) / 2 * Integer.BYTES;
        return new PlanFields(
            CApi.copyText(raw.get("scheme", MemorySegment.class)),
            raw.get("theta", Double.class),
            raw.get("rotary_offset", Integer.class),
            raw.get("rotary_dim", Integer.class),
            raw.get("pairing", Integer.class) == CApi.ROPEKIT_ADJACENT,
            raw.get("axis_count", Integer.class),
            raw.get("max_length", Long.class),
            raw.get("softmax_multiplier", Double.class),
            raw.follow("axis", listBytes).toArray(JAVA_INT),
            raw.follow("phase_whole", listBytes).toArray(JAVA_INT),
            raw.follow("phase_fraction", listBytes).toArray(JAVA_FLOAT));
      });
    }

    /**
     * The arguments with which MLX's op does this plan.
     *
     * @throws RopekitException as UNSUPPORTED for MRoPE or a window past dim 0, unless input
     *     allows it
     */
    public MlxRope mlxRope(MlxInput input) {
      int promises = switch (input) {
        case ANY -> 0;
        case TEXT_ONLY -> CApi.ROPEKIT_TEXT_ONLY;
        case WINDOW_ONLY -> CApi.ROPEKIT_WINDOW_ONLY;
      };
      return model.whileOpen(arena -> {
        var raw = CApi.Struct.sized(arena, CApi.MLX_ARGUMENTS);
        call(CApi.MLX_ROPE, handle, promises, raw.memory());
        int freqCount = raw.get("freq_count", Integer.class);
        float base = raw.get("base", Float.class);
        float[] freqs = Arrays.copyOf(raw.slice("freqs").toArray(JAVA_FLOAT), freqCount);
        return new MlxRope(
            raw.get("dims", Integer.class),
            raw.get("traditional", Integer.class) != 0,
            base != 0 ? Optional.of(base) : Optional.empty(),
            raw.get("scale", Float.class),
            base != 0 ? Optional.empty() : Optional.of(freqs),
            raw.get("gain", Float.class));
      });
    }

    /**
     * The tables at {@code positions}, which is [axisCount, tokens].
     *
     * @throws RopekitException for another shape, or a position that the plan does not serve
     */
    public Tables tables(int[] positions) {
      PlanFields fields = fields();
      long tokens = positions.length / fields.axisCount();
      long count = tokens * fields.rotaryDim();
      int layout = fields.isAdjacent() ? CApi.ROPEKIT_VALUES_TWICE : CApi.ROPEKIT_HALVES_TWICE;
      return model.whileOpen(arena -> {
        MemorySegment cos = arena.allocate(JAVA_FLOAT, count);
        MemorySegment sin = arena.allocate(JAVA_FLOAT, count);
        var angles = CApi.Struct.sized(arena, CApi.ANGLES)
            .set("plan", handle)
            .setArray("list", positions, arena)
            // The library refuses a count of axes that comes without a list.
            .set("axis_count", positions.length == 0 ? 0 : fields.axisCount());
        var table = CApi.Struct.sized(arena, CApi.TABLE)
            .set("layout", layout)
            .set("dtype", CApi.ROPEKIT_F32)
            .set("rows", tokens)
            .set("cos", cos)
            .set("sin", sin)
            .set("count", count);
        call(CApi.FILL_TABLE, angles.memory(), table.memory(), 0, 1);
        return new Tables(cos.toArray(JAVA_FLOAT), sin.toArray(JAVA_FLOAT));
      });
    }
  }

  /** Calls a function with a place for its error after {@code arguments}, and throws that error. */
  private static void call(MethodHandle function, Object... arguments) {
    try (Arena arena = Arena.ofConfined()) {
      var error = new CApi.Struct(CApi.ERROR, arena.allocate(CApi.ERROR));
      Object[] all = Arrays.copyOf(arguments, arguments.length + 1);
      all[arguments.length] = error.memory();
      int code = (int) CApi.invoke(function, all);
      if (code != CApi.ROPEKIT_OK) {
        throw new RopekitException(kindOf(code), error.slice("message").getString(0));
      }
    }
  }

  private static ErrorKind kindOf(int code) {
    return switch (code) {
      case CApi.ROPEKIT_INVALID_SPEC -> ErrorKind.INVALID_SPEC;
      case CApi.ROPEKIT_INVALID_ARGUMENT -> ErrorKind.INVALID_ARGUMENT;
      case CApi.ROPEKIT_INVALID_CONFIG -> ErrorKind.INVALID_CONFIG;
      case CApi.ROPEKIT_UNSUPPORTED -> ErrorKind.UNSUPPORTED;
      case CApi.ROPEKIT_IO -> ErrorKind.IO;
      default -> ErrorKind.OTHER;
    };
  }
}
