package penstock.spring.crash;

import java.time.Duration;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.integration.channel.QueueChannel;
import org.springframework.integration.dsl.IntegrationFlow;
import org.springframework.integration.dsl.IntegrationFlowBuilder;
import org.springframework.integration.dsl.PollerSpec;
import org.springframework.integration.dsl.StandardIntegrationFlow;
import org.springframework.integration.store.MessageGroupQueue;
import org.springframework.messaging.PollableChannel;
import penstock.spring.Penstock;
import penstock.spring.channel.PenstockChannel;
import penstock.spring.channel.QueueSettings;
import penstock.spring.harness.Flows;
import penstock.spring.store.PenstockMessageStore;

/**
 * An application to kill. It moves messages from the queue NAME-in to the channel NAME-out.
 *
 * <p>Its arguments are the daemon's URI, NAME, a {@link Route}, and the number of the result at which it blocks, after
 * the route's components have processed it and before the result is sent. 0 means never.
 */
final class Worker {
    enum Route {
        /** No transaction: the channel acknowledges after the handler. */
        CHANNEL,
        QUEUE_CHANNEL,
        AGGREGATOR,
        DELAYER
    }

    private static final Duration LEASE = Duration.ofSeconds(2);

    private Worker() {}

    static PollableChannel createInput(Penstock penstock, String name, Route route) {
        QueueSettings settings = QueueSettings.FIFO.withLease(LEASE);
        return route == Route.QUEUE_CHANNEL
                ? new QueueChannel(new MessageGroupQueue(penstock.channelMessageStore(name, settings), "in"))
                : penstock.channel(name + "-in", settings);
    }

    public static void main(String[] arguments) {
        Penstock penstock = new Penstock(arguments[0]);
        String name = arguments[1];
        Route route = Route.valueOf(arguments[2]);
        AtomicInteger remainingResults = new AtomicInteger(Integer.parseInt(arguments[3]));
        PenstockChannel out = penstock.channel(name + "-out");
        PollerSpec poller = Flows.createPoller();
        if (route != Route.CHANNEL) {
            poller.transactional(penstock.transactionManager());
        }

        IntegrationFlowBuilder flow =
                IntegrationFlow.from(createInput(penstock, name, route)).bridge(bridge -> bridge.poller(poller));
        if (route == Route.AGGREGATOR) {
            flow.aggregate(spec ->
                    spec.messageStore(penstock.messageStore(name)).lockRegistry(penstock.lockRegistry(name, LEASE)));
        } else if (route == Route.DELAYER) {
            PenstockMessageStore store = penstock.messageStore(name);
            store.setLease(LEASE);
            flow.delay(spec -> spec.messageGroupId("delayed")
                    .messageStore(store)
                    .defaultDelay(100)
                    .transactionalRelease(penstock.transactionManager()));
        }
        flow.handle(result -> {
            if (remainingResults.decrementAndGet() == 0) {
                System.out.println("blocked");
                new Semaphore(0).acquireUninterruptibly();
            }
            System.out.println("releasing");
            out.send(result);
        });

        var context = new AnnotationConfigApplicationContext();
        context.register(Flows.Integration.class);
        context.registerBean(StandardIntegrationFlow.class, flow::get);
        context.refresh();
        System.out.println("started");
    }
}
