package penstock.spring;

import io.lettuce.core.RedisURI;
import io.lettuce.core.SslOptions;
import java.time.Duration;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiConsumer;
import java.util.function.IntSupplier;
import org.springframework.util.Assert;
import penstock.spring.channel.PenstockChannel;
import penstock.spring.channel.PenstockChannelMessageStore;
import penstock.spring.channel.QueueSettings;
import penstock.spring.channel.Queues;
import penstock.spring.codec.JsonCodec;
import penstock.spring.codec.MessageCodec;
import penstock.spring.lock.PenstockLockRegistry;
import penstock.spring.store.PenstockMessageStore;
import penstock.spring.store.Region;
import penstock.spring.transaction.PenstockTransactionManager;
import penstock.spring.transaction.Transactions;
import penstock.spring.wire.ConnectionManager;
import penstock.spring.wire.Lease;

/**
 * The one bean that an application needs: the connections to a daemon, and the factory of stores, channels and locks.
 *
 * <p>Everything that one instance creates can share a transaction. Nothing connects before its first use.
 */
public final class Penstock implements AutoCloseable {
    private final ConnectionManager connections;
    private final Transactions transactions;
    private final Queues queues;
    private final Map<String, Region> regions;
    private final MessageCodec codec;
    private final boolean ownsConnections;

    /**
     * Stores messages as JSON.
     *
     * @param uri such as {@code redis://localhost:6379}, or {@code rediss://:password@host} for TLS
     * @param trustedTypes the application's classes that messages may hold, such as {@code com.example.orders.*}
     */
    public Penstock(String uri, String... trustedTypes) {
        this(RedisURI.create(uri), new JsonCodec(trustedTypes));
    }

    /** Stores messages as JSON, and trusts no class of the application. */
    public Penstock(String uri) {
        this(uri, new String[0]);
    }

    public Penstock(RedisURI uri, MessageCodec codec) {
        this(uri, SslOptions.create(), codec);
    }

    /** @param sslOptions the trusted certificate authorities and the client certificate, for a {@code rediss://} URI */
    public Penstock(RedisURI uri, SslOptions sslOptions, MessageCodec codec) {
        this.codec = Objects.requireNonNull(codec, "codec");
        this.connections = new ConnectionManager(uri, sslOptions);
        this.transactions = new Transactions(connections);
        this.queues = new Queues(connections, transactions);
        this.regions = new ConcurrentHashMap<>();
        this.ownsConnections = true;
    }

    private Penstock(Penstock parent, MessageCodec codec) {
        this.codec = Objects.requireNonNull(codec, "codec");
        this.connections = parent.connections;
        this.transactions = parent.transactions;
        this.queues = parent.queues;
        this.regions = parent.regions;
        this.ownsConnections = false;
    }

    /**
     * Returns a factory whose stores and channels use {@code codec}. It shares this instance's connections and
     * transactions, and closing it has no effect.
     */
    public Penstock withCodec(MessageCodec codec) {
        return new Penstock(this, codec);
    }

    /**
     * Returns a store for one aggregator, resequencer or delayer, or for claim checks. Stores of the same region share
     * their messages and expiry callbacks.
     */
    public PenstockMessageStore messageStore(String region) {
        return new PenstockMessageStore(
                regions.computeIfAbsent(validateRegion(region), _ -> new Region(connections, transactions, region)),
                codec);
    }

    /** Returns a first-in, first-out channel whose messages stay on disk until they have been handled. */
    public PenstockChannel channel(String name) {
        return channel(name, QueueSettings.FIFO);
    }

    public PenstockChannel channel(String name, QueueSettings settings) {
        return new PenstockChannel(queues, codec, name, settings);
    }

    /** Returns a store for Spring's {@code QueueChannel}. */
    public PenstockChannelMessageStore channelMessageStore(String region) {
        return channelMessageStore(region, QueueSettings.FIFO);
    }

    /** Returns a store for Spring's {@code PriorityChannel}. */
    public PenstockChannelMessageStore priorityChannelMessageStore(String region) {
        return channelMessageStore(region, QueueSettings.PRIORITY);
    }

    public PenstockChannelMessageStore channelMessageStore(String region, QueueSettings settings) {
        return new PenstockChannelMessageStore(queues, codec, validateRegion(region), settings);
    }

    /** Returns locks that every JVM with the same region shares. */
    public PenstockLockRegistry lockRegistry(String region) {
        return lockRegistry(region, Lease.DEFAULT_DURATION);
    }

    /** @param lease how long the locks of a dead JVM last */
    public PenstockLockRegistry lockRegistry(String region, Duration lease) {
        return new PenstockLockRegistry(connections, transactions, validateRegion(region), lease);
    }

    public PenstockTransactionManager transactionManager() {
        return new PenstockTransactionManager(transactions);
    }

    /** Throws a {@code DataAccessException} that names the cause unless the daemon replies. */
    public void ping() {
        connections.ping();
    }

    /**
     * Calls {@code listener} once for each queue that this instance has opened or opens later, with its name
     * ({@code channel:NAME} or {@code queue:REGION:GROUP}) and a supplier of its size.
     */
    public void addQueueListener(BiConsumer<String, IntSupplier> listener) {
        queues.addListener(listener);
    }

    @Override
    public void close() {
        if (ownsConnections) {
            transactions.getRetryQueue().close();
            connections.close();
        }
    }

    private static String validateRegion(String region) {
        Assert.isTrue(
                !region.isEmpty() && !region.contains(":"),
                () -> "A region needs a name without a colon, but got '" + region + "'");
        return region;
    }
}
