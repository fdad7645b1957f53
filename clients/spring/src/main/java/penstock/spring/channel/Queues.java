package penstock.spring.channel;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.BiConsumer;
import java.util.function.IntSupplier;
import java.util.stream.Collectors;
import org.springframework.util.Assert;
import penstock.spring.transaction.Transactions;
import penstock.spring.wire.Command;
import penstock.spring.wire.ConnectionManager;
import penstock.spring.wire.Pages;
import penstock.spring.wire.Reply;

/** The queues that one client has opened. Channels with the same name and settings share their consumers. */
public final class Queues {
    private static final String KEY_PREFIX = "spring:";

    private final ConnectionManager connections;
    private final Transactions transactions;
    private final Map<QueueKey, StreamQueue> queues = new HashMap<>();
    private final Map<String, IntSupplier> sizeSuppliers = new LinkedHashMap<>();
    private final List<BiConsumer<String, IntSupplier>> listeners = new ArrayList<>();

    private record QueueKey(String prefix, QueueSettings settings) {}

    public Queues(ConnectionManager connections, Transactions transactions) {
        this.connections = connections;
        this.transactions = transactions;
    }

    static String toChannelPrefix(String name) {
        Assert.hasText(name, "A channel needs a name");
        return KEY_PREFIX + "channel:" + name;
    }

    static String toRegionPrefix(String region) {
        return KEY_PREFIX + "queue:" + region + ":";
    }

    /** Calls {@code listener} with the name and size of each queue that is open or is opened later. */
    public synchronized void addListener(BiConsumer<String, IntSupplier> listener) {
        listeners.add(listener);
        sizeSuppliers.forEach(listener);
    }

    synchronized StreamQueue open(String prefix, QueueSettings settings) {
        StreamQueue queue = queues.computeIfAbsent(
                new QueueKey(prefix, settings), _ -> new StreamQueue(connections, transactions, prefix, settings));
        String name = prefix.substring(KEY_PREFIX.length());
        IntSupplier sizeSupplier = queue::size;
        if (sizeSuppliers.putIfAbsent(name, sizeSupplier) == null) {
            listeners.forEach(listener -> listener.accept(name, sizeSupplier));
        }
        return queue;
    }

    /** Returns the names of the queues of a region that exist on the daemon. Scans the keyspace. */
    Set<String> listQueueNames(String region) {
        String prefix = toRegionPrefix(region);
        String pattern = prefix.replaceAll("[\\\\*?\\[\\]]", "\\\\$0") + "*:*";
        return Pages.stream("0", cursor -> {
                    Reply page = connections.execute(
                            new Command("SCAN", cursor, "MATCH", pattern, "COUNT", Pages.MAX_ITEMS, "TYPE", "stream"));
                    String nextCursor = page.get(0).asString();
                    return new Pages.Page<>(page.get(1).asList(), nextCursor.equals("0") ? null : nextCursor);
                })
                .map(Reply::asString)
                .map(key -> key.substring(prefix.length(), key.lastIndexOf(':')))
                .collect(Collectors.toSet());
    }
}
