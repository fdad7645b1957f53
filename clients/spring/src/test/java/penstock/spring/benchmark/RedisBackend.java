package penstock.spring.benchmark;

import java.io.IOException;
import java.util.Map;
import java.util.regex.Pattern;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.integration.channel.QueueChannel;
import org.springframework.integration.redis.store.RedisChannelMessageStore;
import org.springframework.integration.redis.store.RedisMessageStore;
import org.springframework.integration.store.MessageGroupQueue;
import org.springframework.integration.store.MessageGroupStore;
import org.springframework.messaging.PollableChannel;
import penstock.spring.harness.ChildProcess;

/** The redis-server on the PATH, with {@code appendfsync always}. */
final class RedisBackend implements Backend {
    private final ChildProcess server;
    private final String version;
    private final LettuceConnectionFactory connections;

    RedisBackend() throws IOException {
        int port = Backend.reservePort();
        server = new ChildProcess(
                "redis-server",
                "--bind",
                "127.0.0.1",
                "--port",
                port,
                "--dir",
                ChildProcess.createTempDirectory(),
                "--save",
                "",
                "--appendonly",
                "yes",
                "--appendfsync",
                "always");
        version = server.awaitOutput(Pattern.compile("(?s)version=([\\d.]+).*Ready to accept"))
                .group(1);
        connections = new LettuceConnectionFactory("127.0.0.1", port);
        connections.start();
    }

    @Override
    public String getName() {
        return "Redis " + version;
    }

    @Override
    public MessageGroupStore createGroupStore(String region, boolean lazy) {
        RedisMessageStore store = new RedisMessageStore(connections, region);
        store.setLazyLoadMessageGroups(lazy);
        return store;
    }

    @Override
    public Map<String, PollableChannel> createQueues(String name) {
        return Map.of(
                "QueueChannel",
                new QueueChannel(new MessageGroupQueue(new RedisChannelMessageStore(connections), name)));
    }

    @Override
    public void close() {
        connections.destroy();
        server.close();
    }
}
