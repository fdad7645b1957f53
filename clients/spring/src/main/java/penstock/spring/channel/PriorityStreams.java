package penstock.spring.channel;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.springframework.integration.StaticMessageHeaderAccessor;
import org.springframework.messaging.Message;
import penstock.spring.transaction.TypedKey;
import penstock.spring.wire.Command;
import penstock.spring.wire.ConnectionManager;
import penstock.spring.wire.Pages;
import penstock.spring.wire.Reply;

/**
 * The streams of one queue: one for each priority.
 *
 * <p>With {@link QueueSettings#ALL_PRIORITIES}, the priorities outside 0 to 9 are dynamic. Each has a message group in
 * an index key, which a send updates atomically with its XADD. The stream of an unused dynamic priority is deleted.
 */
final class PriorityStreams {
    private static final int FIXED_PRIORITY_COUNT = 10;
    private static final Duration MIN_IDLE_TIME_BEFORE_DELETE = Duration.ofSeconds(5);

    private final ConnectionManager connections;
    private final String prefix;
    private final TypedKey indexKey;
    private final boolean dynamic;
    private final int fixedCount;

    /** Highest priority first. */
    private final List<Level> fixedLevels = new ArrayList<>();

    private volatile long lastCleanupNanos = System.nanoTime();

    /** @param priority {@link Long#MIN_VALUE} for the messages without a priority header */
    record Level(long priority, String stream, boolean isDynamic) {}

    PriorityStreams(ConnectionManager connections, String prefix, int priorityLevels) {
        this.connections = connections;
        this.prefix = prefix;
        this.indexKey = TypedKey.ofMessageStore(prefix + ":priorities");
        this.dynamic = priorityLevels == QueueSettings.ALL_PRIORITIES;
        this.fixedCount = dynamic ? FIXED_PRIORITY_COUNT : priorityLevels;
        IntStream.range(0, fixedCount).forEach(priority -> fixedLevels.addFirst(createLevel(priority)));
        if (dynamic) {
            fixedLevels.add(new Level(Long.MIN_VALUE, prefix + ":none", false));
        }
    }

    boolean isDynamic() {
        return dynamic;
    }

    TypedKey getIndexKey() {
        return indexKey;
    }

    Level selectLevel(Message<?> message) {
        Integer priority = fixedLevels.size() == 1 ? null : StaticMessageHeaderAccessor.getPriority(message);
        if (priority == null) {
            return fixedLevels.getLast();
        }
        return createLevel(dynamic ? priority : Math.clamp(priority, 0, fixedCount - 1));
    }

    /** Returns the write that lists a dynamic level in the index, and invalidates a concurrent deletion of it. */
    Optional<Command> createIndexUpdate(Level level) {
        return level.isDynamic()
                ? Optional.of(new Command("MG.SET", indexKey.name(), level.priority(), "LASTSEQ", 0))
                : Optional.empty();
    }

    /** Returns the levels, highest priority first. */
    List<Level> listLevels() {
        if (!dynamic) {
            return fixedLevels;
        }
        return Stream.concat(fixedLevels.stream(), listIndex(Duration.ZERO).map(this::parseLevel))
                .sorted(Comparator.comparingLong(Level::priority).reversed())
                .toList();
    }

    /** Deletes the empty streams of idle dynamic priorities. Does nothing if it ran recently. */
    void deleteUnusedLevels() {
        if (!dynamic || System.nanoTime() - lastCleanupNanos < MIN_IDLE_TIME_BEFORE_DELETE.toNanos()) {
            return;
        }
        lastCleanupNanos = System.nanoTime();
        listIndex(MIN_IDLE_TIME_BEFORE_DELETE).forEach(header -> {
            Level level = parseLevel(header);
            long version = header.get("version").asLong();
            if (connections.execute(new Command("XLEN", level.stream())).asLong() == 0) {
                connections.executeAtomically(List.of(
                        new Command("MG.DEL", indexKey.name(), level.priority(), "GROUP", "IF", version),
                        new Command("DEL", level.stream())));
            }
        });
    }

    private Stream<Map<String, Reply>> listIndex(Duration minIdleTime) {
        return Pages.stream(0L, cursor -> {
                    Command list = new Command("MG.LIST", indexKey.name(), "AFTER", cursor, "COUNT", Pages.MAX_ITEMS);
                    if (minIdleTime.isPositive()) {
                        list.with("BY", "MODIFIED", "OLDER", minIdleTime.toMillis());
                    }
                    Reply page = connections.execute(list);
                    return new Pages.Page<>(
                            page.get(3).asList(),
                            page.get(2).isNull() ? null : page.get(2).asLong());
                })
                .map(Reply::asMap);
    }

    private Level parseLevel(Map<String, Reply> header) {
        return createLevel(Integer.parseInt(header.get("group").asString()));
    }

    private Level createLevel(int priority) {
        return new Level(priority, prefix + ":" + priority, priority < 0 || priority >= fixedCount);
    }
}
