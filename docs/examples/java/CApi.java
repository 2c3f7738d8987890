import static java.lang.foreign.MemoryLayout.PathElement.groupElement;
import static java.lang.foreign.MemoryLayout.paddingLayout;
import static java.lang.foreign.MemoryLayout.sequenceLayout;
import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.StructLayout;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;

/** The part of c_api.h that {@link Ropekit} needs, on a 64-bit platform. It is not safe to use. */
@SuppressWarnings("restricted")
final class CApi {
  static {
    System.loadLibrary("ropekit_c");
  }

  static final int ROPEKIT_OK = 0;
  static final int ROPEKIT_INVALID_SPEC = 1;
  static final int ROPEKIT_INVALID_ARGUMENT = 2;
  static final int ROPEKIT_INVALID_CONFIG = 3;
  static final int ROPEKIT_UNSUPPORTED = 4;
  static final int ROPEKIT_IO = 5;
  static final int ROPEKIT_F32 = 1;
  static final int ROPEKIT_I32 = 64;
  static final int ROPEKIT_F64 = 66;
  static final int ROPEKIT_TEXT_ONLY = 1;
  static final int ROPEKIT_WINDOW_ONLY = 2;
  static final int ROPEKIT_ADJACENT = 2;
  static final int ROPEKIT_HALVES_TWICE = 2;
  static final int ROPEKIT_VALUES_TWICE = 3;
  static final int ROPEKIT_IMAGE = 1;
  static final int ROPEKIT_VIDEO = 2;
  static final int ROPEKIT_MAX_PAIRS = 512;

  static final StructLayout ERROR = struct("ropekit_error", 512,
      JAVA_INT.withName("code"),
      sequenceLayout(508, JAVA_BYTE).withName("message"));

  static final StructLayout ARRAY = struct("ropekit_array", 24,
      ADDRESS.withName("data"),
      JAVA_LONG.withName("count"),
      JAVA_INT.withName("dtype"),
      paddingLayout(4));

  static final StructLayout MODEL_FIELDS = struct("ropekit_model_fields", 32,
      JAVA_LONG.withName("size"),
      ADDRESS.withName("model_type"),
      JAVA_LONG.withName("trained_length"),
      JAVA_LONG.withName("fingerprint"));

  static final StructLayout PLAN_FIELDS = struct("ropekit_plan_fields", 120,
      JAVA_LONG.withName("size"),
      JAVA_INT.withName("head_dim"),
      JAVA_INT.withName("rotary_offset"),
      JAVA_INT.withName("rotary_dim"),
      JAVA_INT.withName("pairing"),
      JAVA_INT.withName("numerics"),
      JAVA_INT.withName("axis_count"),
      JAVA_DOUBLE.withName("gain"),
      JAVA_DOUBLE.withName("softmax_multiplier"),
      JAVA_LONG.withName("max_length"),
      ADDRESS.withName("inv_freq"),
      ADDRESS.withName("axis"),
      JAVA_LONG.withName("fingerprint"),
      JAVA_LONG.withName("rotation_floats_per_token"),
      ADDRESS.withName("phase_whole"),
      ADDRESS.withName("phase_fraction"),
      ADDRESS.withName("scheme"),
      JAVA_DOUBLE.withName("theta"));

  static final StructLayout MLX_ARGUMENTS = struct("ropekit_mlx_arguments", 2080,
      JAVA_LONG.withName("size"),
      JAVA_INT.withName("dims"),
      JAVA_INT.withName("traditional"),
      JAVA_FLOAT.withName("base"),
      JAVA_FLOAT.withName("scale"),
      JAVA_FLOAT.withName("gain"),
      JAVA_INT.withName("freq_count"),
      sequenceLayout(ROPEKIT_MAX_PAIRS, JAVA_FLOAT).withName("freqs"));

  static final StructLayout TABLE = struct("ropekit_table", 48,
      JAVA_LONG.withName("size"),
      JAVA_INT.withName("layout"),
      JAVA_INT.withName("dtype"),
      JAVA_LONG.withName("rows"),
      ADDRESS.withName("cos"),
      ADDRESS.withName("sin"),
      JAVA_LONG.withName("count"));

  static final StructLayout ANGLES = struct("ropekit_angles", 144,
      JAVA_LONG.withName("size"),
      ADDRESS.withName("plan"),
      JAVA_INT.withName("form"),
      paddingLayout(4),
      JAVA_LONG.withName("start"),
      ARRAY.withName("list"),
      ARRAY.withName("starts"),
      JAVA_INT.withName("axis_count"),
      paddingLayout(4),
      JAVA_LONG.withName("first_column"),
      JAVA_LONG.withName("columns"),
      ARRAY.withName("plan_indices"),
      ADDRESS.withName("table"),
      ADDRESS.withName("rotation"));

  static final StructLayout PROMPT = struct("ropekit_prompt", 176,
      JAVA_LONG.withName("size"),
      ADDRESS.withName("model"),
      ADDRESS.withName("rules"),
      JAVA_INT.withName("rule_count"),
      paddingLayout(4),
      ARRAY.withName("input_ids"),
      ARRAY.withName("attention_mask"),
      ARRAY.withName("image_grid_thw"),
      ARRAY.withName("video_grid_thw"),
      ARRAY.withName("second_per_grid_ts"),
      ARRAY.withName("audio_seqlens"));

  static final MethodHandle VERSION = function("ropekit_version", FunctionDescriptor.of(ADDRESS));
  static final MethodHandle FREE_MODEL =
      function("ropekit_free_model", FunctionDescriptor.ofVoid(ADDRESS));
  static final MethodHandle LAYER_COUNT =
      function("ropekit_layer_count", FunctionDescriptor.of(JAVA_INT, ADDRESS));
  static final MethodHandle LOAD_CONFIG =
      fallible("ropekit_load_config", ADDRESS, JAVA_LONG, ADDRESS);
  static final MethodHandle READ_MODEL = fallible("ropekit_read_model", ADDRESS, ADDRESS);
  static final MethodHandle LAYER_PLAN = fallible("ropekit_layer_plan", ADDRESS, JAVA_INT, ADDRESS);
  static final MethodHandle READ_PLAN = fallible("ropekit_read_plan", ADDRESS, ADDRESS);
  static final MethodHandle MLX_ROPE = fallible("ropekit_mlx_rope", ADDRESS, JAVA_INT, ADDRESS);
  static final MethodHandle FILL_TABLE =
      fallible("ropekit_fill_table", ADDRESS, ADDRESS, JAVA_INT, JAVA_INT);
  static final MethodHandle PROMPT_POSITIONS =
      fallible("ropekit_prompt_positions", ADDRESS, ADDRESS, JAVA_LONG, JAVA_INT, ADDRESS);
  static final MethodHandle DECODE_POSITION =
      fallible("ropekit_decode_position", ADDRESS, JAVA_LONG, ADDRESS);
  static final MethodHandle MEDIA_TOKENS =
      fallible("ropekit_media_tokens", ADDRESS, JAVA_INT, ADDRESS, JAVA_LONG, ADDRESS);

  private CApi() {}

  /** A struct in native memory. Its members go by name, and one of another type throws. */
  record Struct(StructLayout layout, MemorySegment memory) {
    /** Zeros and a {@code size}, from which a later library learns where this struct ends. */
    static Struct sized(Arena arena, StructLayout layout) {
      return new Struct(layout, arena.allocate(layout)).set("size", layout.byteSize());
    }

    <T> T get(String name, Class<T> type) {
      return type.cast(layout.varHandle(groupElement(name)).get(memory, 0L));
    }

    Struct set(String name, Object value) {
      layout.varHandle(groupElement(name)).set(memory, 0L, value);
      return this;
    }

    /** Points a ropekit_array to a copy of {@code values}. */
    Struct setArray(String name, int[] values, Arena arena) {
      return setArray(name, arena.allocateFrom(JAVA_INT, values), values.length, ROPEKIT_I32);
    }

    Struct setArray(String name, double[] values, Arena arena) {
      return setArray(name, arena.allocateFrom(JAVA_DOUBLE, values), values.length, ROPEKIT_F64);
    }

    /** An empty array must keep null data. */
    private Struct setArray(String name, MemorySegment data, long count, int dtype) {
      if (count > 0) {
        new Struct(ARRAY, slice(name)).set("data", data).set("count", count).set("dtype", dtype);
      }
      return this;
    }

    /** What a member points to, which must be alive and have so many bytes. */
    MemorySegment follow(String name, long bytes) {
      return get(name, MemorySegment.class).reinterpret(bytes);
    }

    MemorySegment slice(String name) {
      var member = groupElement(name);
      return memory.asSlice(layout.byteOffset(member), layout.select(member));
    }
  }

  /** Copies {@code text}, which must be alive and end in a NUL. */
  static String copyText(MemorySegment text) {
    return text.reinterpret(Long.MAX_VALUE).getString(0);
  }

  /** Calls a function. These calls are too few for {@code invokeExact} to be worth its casts. */
  static Object invoke(MethodHandle function, Object... arguments) {
    try {
      return function.invokeWithArguments(arguments);
    } catch (RuntimeException | Error e) {
      throw e;
    } catch (Throwable e) {
      throw new AssertionError("a C function throws no checked exception", e);
    }
  }

  private static StructLayout struct(String name, long bytes, MemoryLayout... members) {
    StructLayout layout = MemoryLayout.structLayout(members).withName(name);
    if (layout.byteSize() != bytes) {
      throw new AssertionError(name + " has " + layout.byteSize() + " bytes, and not " + bytes);
    }
    return layout;
  }

  private static MethodHandle function(String name, FunctionDescriptor type) {
    MemorySegment address = SymbolLookup.loaderLookup().find(name)
        .orElseThrow(() -> new UnsatisfiedLinkError("this release of ropekit lacks " + name));
    return Linker.nativeLinker().downcallHandle(address, type);
  }

  /** A function that returns a code, and takes a ropekit_error after {@code parameters}. */
  private static MethodHandle fallible(String name, MemoryLayout... parameters) {
    var type = FunctionDescriptor.of(JAVA_INT, parameters).appendArgumentLayouts(ADDRESS);
    return function(name, type);
  }
}
