import java.lang.foreign.AddressLayout;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.SequenceLayout;
import java.lang.foreign.StructLayout;
import java.lang.foreign.ValueLayout;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;

/** usage: Probe [MODEL]. Misuses the wrapper with a model, or else prints its declarations. */
final class Probe {
  private Probe() {}

  private static String kindOf(MemoryLayout layout) {
    return switch (layout) {
      case SequenceLayout sequence -> kindOf(sequence.elementLayout());
      case AddressLayout _ -> "pointer";
      case ValueLayout.OfFloat _, ValueLayout.OfDouble _ -> "real";
      case ValueLayout _ -> "integer";
      default -> "struct";
    };
  }

  private static void printDeclarations() throws IllegalAccessException {
    for (var field : CApi.class.getDeclaredFields()) {
      if (field.get(null) instanceof Integer value) {
        System.out.println(field.getName() + " " + value);
      } else if (field.get(null) instanceof StructLayout struct) {
        String name = struct.name().orElseThrow();
        System.out.println(name + " " + struct.byteSize());
        long offset = 0;
        for (MemoryLayout member : struct.memberLayouts()) {
          if (member.name().isPresent()) {
            System.out.println(name + "." + member.name().get() + " " + offset + " "
                + member.byteSize() + " " + kindOf(member));
          }
          offset += member.byteSize();
        }
      }
    }
  }

  private static void expect(Class<? extends RuntimeException> type, Runnable misuse) {
    try {
      misuse.run();
    } catch (RuntimeException e) {
      if (type.isInstance(e)) {
        return;
      }
      throw e;
    }
    throw new AssertionError("there was no " + type.getName());
  }

  private static void misuse(Path path) throws InterruptedException {
    var model = Ropekit.Model.load(path, 0);
    Ropekit.Plan plan = model.layers().getFirst().orElseThrow();
    var nothing = new Ropekit.Prompt(new int[0], new int[0], new int[0], new int[0], new double[0]);
    if (plan.tables(model.positions(nothing).ids()).cos().length != 0) {
      throw new AssertionError("an empty prompt has a table");
    }
    expect(Ropekit.RopekitException.class, () -> plan.tables(new int[2]));
    expect(Ropekit.RopekitException.class, () -> plan.tables(new int[4]));

    // The model is closed while another thread uses it.
    var hasBegun = new CountDownLatch(1);
    var other = CompletableFuture.runAsync(() -> expect(IllegalStateException.class, () -> {
      while (true) {
        hasBegun.countDown();
        plan.tables(new int[3 * 1024]);
      }
    }));
    hasBegun.await();
    model.close();
    other.join();

    model.close();
    List<Runnable> uses = List.of(model::fields, model::layers, () -> model.positions(nothing),
        plan::fields, () -> plan.mlxRope(Ropekit.MlxInput.TEXT_ONLY),
        () -> plan.tables(new int[3]));
    uses.forEach(use -> expect(IllegalStateException.class, use));
  }

  public static void main(String[] args) throws Exception {
    if (args.length == 0) {
      printDeclarations();
    } else {
      misuse(Path.of(args[0]));
    }
  }
}
