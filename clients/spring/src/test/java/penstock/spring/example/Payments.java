package penstock.spring.example;

import java.time.Duration;
import org.springframework.beans.factory.annotation.Qualifier;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.retry.RetryPolicy;
import org.springframework.integration.config.EnableIntegration;
import org.springframework.integration.dsl.IntegrationFlow;
import org.springframework.integration.dsl.Pollers;
import org.springframework.integration.handler.advice.ErrorMessageSendingRecoverer;
import org.springframework.integration.handler.advice.RequestHandlerRetryAdvice;
import org.springframework.messaging.MessageHandler;
import penstock.spring.Penstock;

/** Tries each payment three times, and then stores one {@code ErrorMessage} with the exception and the payment. */
@Configuration
@EnableIntegration
class Payments {
    @Bean
    IntegrationFlow chargePayments(Penstock penstock, @Qualifier("bank") MessageHandler bank) {
        RequestHandlerRetryAdvice retry = new RequestHandlerRetryAdvice();
        retry.setRetryPolicy(RetryPolicy.builder()
                .maxRetries(2)
                .delay(Duration.ofMillis(100))
                .build());
        retry.setRecoveryCallback(recoverer(penstock));
        return IntegrationFlow.from(penstock.channel("payments"))
                .handle(bank, endpoint -> endpoint.poller(Pollers.fixedDelay(0)).advice(retry))
                .get();
    }

    @Bean
    ErrorMessageSendingRecoverer recoverer(Penstock penstock) {
        return new ErrorMessageSendingRecoverer(penstock.channel("payment-errors"));
    }
}
