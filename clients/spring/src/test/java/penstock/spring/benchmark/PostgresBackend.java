package penstock.spring.benchmark;

import com.zaxxer.hikari.HikariDataSource;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.springframework.core.io.ClassPathResource;
import org.springframework.integration.channel.AbstractPollableChannel;
import org.springframework.integration.channel.QueueChannel;
import org.springframework.integration.jdbc.store.JdbcChannelMessageStore;
import org.springframework.integration.jdbc.store.JdbcMessageStore;
import org.springframework.integration.jdbc.store.channel.PostgresChannelMessageStoreQueryProvider;
import org.springframework.integration.store.MessageGroupQueue;
import org.springframework.integration.store.MessageGroupStore;
import org.springframework.jdbc.datasource.DataSourceTransactionManager;
import org.springframework.jdbc.datasource.init.ResourceDatabasePopulator;
import org.springframework.messaging.Message;
import org.springframework.messaging.PollableChannel;
import org.springframework.transaction.support.TransactionOperations;
import org.springframework.transaction.support.TransactionTemplate;
import penstock.spring.harness.ChildProcess;

/** A new cluster of Debian's PostgreSQL with its default settings, which commit synchronously, and Spring's schema. */
final class PostgresBackend implements Backend {
    private final ChildProcess server;
    private final String version;
    private final HikariDataSource pool = new HikariDataSource();

    PostgresBackend() throws IOException {
        Path directory = ChildProcess.createTempDirectory();
        List<Object> asUser = List.of();
        if (System.getProperty("user.name").equals("root")) {
            // PostgreSQL refuses to run as root.
            Files.setOwner(
                    directory,
                    directory.getFileSystem().getUserPrincipalLookupService().lookupPrincipalByName("postgres"));
            asUser = List.of("setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups");
        }
        try (ChildProcess init = startProcess(asUser, "initdb", "-D", directory, "-U", "bench", "-A", "trust")) {
            init.awaitSuccess();
        }
        int port = Backend.reservePort();
        server = startProcess(asUser, "postgres", "-D", directory, "-h", "127.0.0.1", "-p", port, "-k", "");
        version = server.awaitOutput(Pattern.compile("(?s)PostgreSQL ([\\d.]+).*ready to accept"))
                .group(1);
        pool.setJdbcUrl("jdbc:postgresql://127.0.0.1:" + port + "/postgres?user=bench");
        pool.setMaximumPoolSize(16);
        new ResourceDatabasePopulator(
                        new ClassPathResource("org/springframework/integration/jdbc/schema-postgresql.sql"))
                .execute(pool);
    }

    private static ChildProcess startProcess(List<Object> prefix, Object... command) {
        return new ChildProcess(
                Stream.concat(prefix.stream(), Stream.of(command)).toArray());
    }

    @Override
    public String getName() {
        return "PostgreSQL " + version;
    }

    @Override
    public MessageGroupStore createGroupStore(String region, boolean lazy) {
        JdbcMessageStore store = new JdbcMessageStore(pool);
        store.setRegion(region);
        store.setLazyLoadMessageGroups(lazy);
        return store;
    }

    @Override
    public Map<String, PollableChannel> createQueues(String name) {
        JdbcChannelMessageStore store = new JdbcChannelMessageStore(pool);
        store.setChannelMessageStoreQueryProvider(new PostgresChannelMessageStoreQueryProvider());
        store.setCheckDatabaseOnStart(false);
        store.afterPropertiesSet();
        // With a MessageGroupQueue each, threads do not wait for one another's lock. SKIP LOCKED isolates them.
        ThreadLocal<QueueChannel> own =
                ThreadLocal.withInitial(() -> new QueueChannel(new MessageGroupQueue(store, name + "-own")));
        PollableChannel unlocked = new AbstractPollableChannel() {
            @Override
            protected boolean doSend(Message<?> message, long timeout) {
                return own.get().send(message);
            }

            @Override
            protected Message<?> doReceive(long timeout) {
                return own.get().receive(Math.min(timeout, 2));
            }
        };
        return Map.of(
                "QueueChannel",
                new QueueChannel(new MessageGroupQueue(store, name)),
                "a QueueChannel per thread",
                unlocked);
    }

    @Override
    public TransactionOperations getTransactionOperations() {
        return new TransactionTemplate(new DataSourceTransactionManager(pool));
    }

    @Override
    public void close() {
        pool.close();
        server.close();
    }
}
