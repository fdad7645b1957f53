package penstock.spring.store;

import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.springframework.messaging.Message;
import org.springframework.messaging.support.GenericMessage;
import org.springframework.util.Assert;
import penstock.spring.Penstock;

/** Fills one group and streams it back, in a JVM with a small heap. Its arguments: URI, region, count, payload size. */
public final class LargeGroup {
    private static final int BATCH = 100;

    private LargeGroup() {}

    public static void main(String[] arguments) {
        int count = Integer.parseInt(arguments[2]);
        String padding = "x".repeat(Integer.parseInt(arguments[3]));
        try (Penstock penstock = new Penstock(arguments[0])) {
            PenstockMessageStore store = penstock.messageStore(arguments[1]);
            long start = System.nanoTime();
            for (int from = 0; from < count; from += BATCH) {
                store.addMessagesToGroup(
                        "large",
                        IntStream.range(from, Math.min(count, from + BATCH))
                                .mapToObj(number -> new GenericMessage<>(padding, Map.of("number", number)))
                                .toArray(Message<?>[]::new));
            }
            long filled = System.nanoTime();
            AtomicInteger seen = new AtomicInteger();
            try (Stream<Message<?>> messages = store.getMessageGroup("large").streamMessages()) {
                messages.forEach(message -> Assert.state(
                        message.getHeaders().get("number").equals(seen.getAndIncrement()), "out of order"));
            }
            Assert.state(seen.get() == count, "messages are missing");
            System.out.printf(
                    "%,d messages with a heap of %d MiB: added in %.1f s, streamed in %.1f s%n",
                    count,
                    Runtime.getRuntime().maxMemory() >> 20,
                    (filled - start) / 1e9,
                    (System.nanoTime() - filled) / 1e9);
            store.removeMessageGroup("large");
        }
    }
}
