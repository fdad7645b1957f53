package penstock.spring.example;

import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.integration.config.EnableIntegration;
import org.springframework.integration.dsl.IntegrationFlow;
import org.springframework.integration.dsl.Pollers;
import org.springframework.messaging.PollableChannel;
import penstock.spring.Penstock;
import penstock.spring.channel.QueueSettings;

/** Collects the items of each order, and passes the whole order on. Neither a crash nor an exception loses an item. */
@Configuration
@EnableIntegration
class Orders {
    record Item(String order, String name, int itemsInOrder) {}

    @Bean
    Penstock penstock(@Value("${penstock.uri}") String uri) {
        return new Penstock(uri, Item.class.getName());
    }

    @Bean
    IntegrationFlow collectOrders(Penstock penstock) {
        return IntegrationFlow.from(items(penstock))
                .aggregate(aggregator -> aggregator
                        .poller(Pollers.fixedDelay(0).transactional(penstock.transactionManager()))
                        .messageStore(penstock.messageStore("orders"))
                        .lockRegistry(penstock.lockRegistry("orders"))
                        .correlationExpression("payload.order")
                        .releaseExpression("size() == one.payload.itemsInOrder")
                        .expireGroupsUponCompletion(true))
                .channel(wholeOrders(penstock))
                .get();
    }

    @Bean
    PollableChannel items(Penstock penstock) {
        return penstock.channel("items", QueueSettings.FIFO.withDeadLetters(5, "failed-items"));
    }

    @Bean
    PollableChannel wholeOrders(Penstock penstock) {
        return penstock.channel("whole-orders");
    }
}
