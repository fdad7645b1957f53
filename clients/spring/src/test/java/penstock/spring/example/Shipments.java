package penstock.spring.example;

import java.time.Duration;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.integration.config.EnableIntegration;
import org.springframework.integration.dsl.IntegrationFlow;
import org.springframework.integration.store.MessageGroupStoreReaper;
import org.springframework.scheduling.TaskScheduler;
import penstock.spring.Penstock;

/** Sends the parcels of a shipment that is still incomplete after the timeout to a channel of their own. */
@Configuration
@EnableIntegration
class Shipments {
    @Bean
    IntegrationFlow collectParcels(Penstock penstock) {
        return IntegrationFlow.from("parcels")
                .aggregate(aggregator -> aggregator
                        .messageStore(penstock.messageStore("shipments"))
                        .lockRegistry(penstock.lockRegistry("shipments"))
                        .discardChannel(penstock.channel("stray-parcels")))
                .channel(penstock.channel("shipments"))
                .get();
    }

    @Bean
    MessageGroupStoreReaper reaper(
            Penstock penstock, TaskScheduler scheduler, @Value("${shipments.timeout:3600000}") long timeoutMillis) {
        MessageGroupStoreReaper reaper = new MessageGroupStoreReaper(penstock.messageStore("shipments"));
        reaper.setTimeout(timeoutMillis);
        scheduler.scheduleWithFixedDelay(reaper, Duration.ofSeconds(1));
        return reaper;
    }
}
