package penstock.spring.benchmark;

import java.util.UUID;
import java.util.concurrent.atomic.LongAdder;
import java.util.stream.Stream;
import org.springframework.integration.channel.QueueChannel;
import org.springframework.integration.store.MessageGroupQueue;
import org.springframework.messaging.Message;
import penstock.spring.Penstock;

/** Measures how long a plain {@code MessageGroupQueue} holds its lock, in which it makes every call to its store. */
final class QueueLockProfile extends MessageGroupQueue {
    private static final int MESSAGE_COUNT = 4000;

    private final Timer sends = new Timer("send");
    private final Timer receives = new Timer("receive");
    private final Timer emptyReceives = new Timer("receive from the empty queue");

    private record Timer(String operation, LongAdder callCount, LongAdder totalNanos) {
        Timer(String operation) {
            this(operation, new LongAdder(), new LongAdder());
        }

        void recordCall(long startNanos) {
            callCount.increment();
            totalNanos.add(System.nanoTime() - startNanos);
        }

        void print(double elapsedSeconds) {
            System.out.printf(
                    "Lock held for %s: %,d calls, %.0f us each, %.0f%% of the run%n",
                    operation,
                    callCount.sum(),
                    totalNanos.sum() / 1e3 / Math.max(1, callCount.sum()),
                    totalNanos.sum() / 1e7 / elapsedSeconds);
        }
    }

    private QueueLockProfile(Penstock penstock) {
        super(penstock.channelMessageStore("profile"), UUID.randomUUID());
    }

    static void run(Penstock penstock) {
        // The first run warms up the JIT.
        Workloads.timeQueue(new QueueChannel(new QueueLockProfile(penstock)), MESSAGE_COUNT);
        QueueLockProfile profile = new QueueLockProfile(penstock);
        double elapsedSeconds = Workloads.timeQueue(new QueueChannel(profile), MESSAGE_COUNT);
        Stream.of(profile.sends, profile.receives, profile.emptyReceives).forEach(timer -> timer.print(elapsedSeconds));
    }

    @Override
    protected boolean doOffer(Message<?> message) {
        long startNanos = System.nanoTime();
        boolean offered = super.doOffer(message);
        sends.recordCall(startNanos);
        return offered;
    }

    @Override
    protected Message<?> doPoll() {
        long startNanos = System.nanoTime();
        Message<?> message = super.doPoll();
        (message == null ? emptyReceives : receives).recordCall(startNanos);
        return message;
    }
}
