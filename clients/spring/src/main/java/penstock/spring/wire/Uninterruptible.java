package penstock.spring.wire;

/** A blocking operation that is retried when interrupted. The thread's interrupt status is restored afterwards. */
@FunctionalInterface
public interface Uninterruptible<T> {
    T attempt() throws InterruptedException;

    static <T> T call(Uninterruptible<T> operation) {
        boolean interrupted = false;
        try {
            while (true) {
                try {
                    return operation.attempt();
                } catch (InterruptedException _) {
                    interrupted = true;
                }
            }
        } finally {
            if (interrupted) {
                Thread.currentThread().interrupt();
            }
        }
    }
}
