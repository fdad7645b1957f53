package penstock.spring.benchmark;

import java.util.Map;
import org.springframework.integration.channel.QueueChannel;
import org.springframework.integration.store.MessageGroupQueue;
import org.springframework.integration.store.MessageGroupStore;
import org.springframework.messaging.PollableChannel;
import org.springframework.transaction.support.TransactionOperations;
import org.springframework.transaction.support.TransactionTemplate;
import penstock.spring.Penstock;
import penstock.spring.harness.Daemon;
import penstock.spring.store.PenstockMessageStore;

final class PenstockBackend implements Backend {
    final Daemon daemon = new Daemon("release");
    final Penstock penstock = new Penstock(daemon.getUri());

    @Override
    public String getName() {
        return "Penstock";
    }

    @Override
    public MessageGroupStore createGroupStore(String region, boolean lazy) {
        PenstockMessageStore store = penstock.messageStore(region);
        store.setLazyLoadMessageGroups(lazy);
        return store;
    }

    @Override
    public Map<String, PollableChannel> createQueues(String name) {
        return Map.of(
                "PenstockChannel",
                penstock.channel(name),
                "QueueChannel",
                new QueueChannel(new MessageGroupQueue(penstock.channelMessageStore(name), name)),
                "QueueChannel on store.queue()",
                new QueueChannel(penstock.channelMessageStore(name).queue(name + "-lock-free")));
    }

    @Override
    public TransactionOperations getTransactionOperations() {
        return new TransactionTemplate(penstock.transactionManager());
    }

    @Override
    public void close() {
        penstock.close();
        daemon.close();
    }
}
