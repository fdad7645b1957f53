package com.example.shop;

import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;
import org.springframework.integration.dsl.IntegrationFlow;
import org.springframework.integration.dsl.Pollers;
import org.springframework.messaging.PollableChannel;
import penstock.spring.Penstock;

@SpringBootApplication
public class ShopApplication {
    public record Order(String item, int quantity) {}

    @Bean
    PollableChannel orders(Penstock penstock) {
        return penstock.channel("orders");
    }

    @Bean
    IntegrationFlow shipOrders(PollableChannel orders) {
        return IntegrationFlow.from(orders)
                .handle(
                        message -> IO.println("Shipping " + message.getPayload()),
                        endpoint -> endpoint.poller(Pollers.fixedDelay(0)))
                .get();
    }

    static void main(String[] arguments) {
        SpringApplication.run(ShopApplication.class, arguments);
    }
}
