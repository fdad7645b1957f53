package penstock.spring.example;

import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.integration.config.EnableIntegration;
import org.springframework.integration.dsl.IntegrationFlow;
import penstock.spring.Penstock;

/** Holds each reminder for the milliseconds in its {@code delay} header, also across restarts. */
@Configuration
@EnableIntegration
class Reminders {
    @Bean
    IntegrationFlow delayReminders(Penstock penstock) {
        return IntegrationFlow.from("newReminders")
                .delay(delayer -> delayer.messageGroupId("reminders")
                        .messageStore(penstock.messageStore("reminders"))
                        .delayExpression("headers.delay"))
                .channel(penstock.channel("due-reminders"))
                .get();
    }
}
