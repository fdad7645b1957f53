package penstock.spring.boot;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import com.example.shop.ShopApplication;
import com.example.shop.ShopApplication.Order;
import io.micrometer.core.instrument.MeterRegistry;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.health.actuate.endpoint.HealthEndpoint;
import org.springframework.boot.health.contributor.Status;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.context.ApplicationContext;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.integration.channel.QueueChannel;
import org.springframework.integration.dsl.IntegrationFlow;
import org.springframework.integration.dsl.Pollers;
import org.springframework.integration.store.MessageGroupQueue;
import org.springframework.jdbc.support.JdbcTransactionManager;
import org.springframework.messaging.MessageChannel;
import org.springframework.messaging.support.GenericMessage;
import org.springframework.transaction.TransactionManager;
import penstock.spring.Penstock;
import penstock.spring.harness.Daemon;

/** Runs the application of docs/spring-boot.md, with Actuator and a database on the class path. */
@ExtendWith(OutputCaptureExtension.class)
class ApplicationTest {
    private static final Duration TIMEOUT = Duration.ofSeconds(60);

    /** The components that read their store during startup, or poll it. */
    static class StatefulFlow {
        @Bean
        IntegrationFlow collectPairs(Penstock penstock) {
            return IntegrationFlow.from(items(penstock))
                    .delay(delayer -> delayer.messageGroupId("delays")
                            .messageStore(penstock.messageStore("delays"))
                            .defaultDelay(1)
                            .poller(Pollers.fixedDelay(0)))
                    .aggregate(aggregator -> aggregator
                            .messageStore(penstock.messageStore("pairs"))
                            .correlationExpression("'pair'")
                            .releaseExpression("size() == 2")
                            .expireTimeout(600_000))
                    .channel("orders")
                    .get();
        }

        @Bean
        QueueChannel items(Penstock penstock) {
            return new QueueChannel(new MessageGroupQueue(penstock.channelMessageStore("shop"), "items"));
        }
    }

    @Test
    void theUriAloneGivesAFlowHealthAndMetrics(CapturedOutput output) {
        try (var context = startApplication(Daemon.getShared(), ShopApplication.class)) {
            context.getBean("orders", MessageChannel.class).send(new GenericMessage<>(new Order("tea", 2)));
            await().atMost(TIMEOUT).until(() -> output.getOut().contains("Shipping Order[item=tea, quantity=2]"));
            assertThat(getHealthStatus(context)).isEqualTo(Status.UP);

            MessageChannel returns = context.getBean(Penstock.class).channel("returns");
            List.of("a", "b").forEach(item -> returns.send(new GenericMessage<>(item)));
            assertThat(getQueueDepth(context, "channel:returns")).isEqualTo(2);
            assertThat(context.getBean(TransactionManager.class)).isInstanceOf(JdbcTransactionManager.class);
        }
    }

    @Test
    void itStartsDuringAnOutageLogsItOnceAndRecovers(CapturedOutput output) {
        try (Daemon daemon = new Daemon()) {
            daemon.kill();
            try (var context = startApplication(daemon, ShopApplication.class, StatefulFlow.class)) {
                // Each check waits for a connection attempt, while the pollers keep running.
                for (int check = 0; check < 3; check++) {
                    assertThat(getHealthStatus(context)).isEqualTo(Status.DOWN);
                }
                assertThat(getQueueDepth(context, "channel:orders")).isNaN();

                daemon.start();
                assertThat(getHealthStatus(context)).isEqualTo(Status.UP);
                MessageChannel items = context.getBean("items", MessageChannel.class);
                List.of("a", "a").forEach(item -> items.send(new GenericMessage<>(item)));
                await().atMost(TIMEOUT).until(() -> output.getOut().contains("Shipping [a, a]"));
                await().atMost(TIMEOUT).until(() -> getQueueDepth(context, "channel:orders") == 0);
                assertThat(output.getAll().lines().filter(line -> line.matches(".* (WARN|ERROR) .*")))
                        .singleElement()
                        .asString()
                        .contains(daemon.getUri(), "Connection refused");
            }
        }
    }

    @Test
    void theManualShowsTheCodeThatIsTested() throws IOException {
        String source = Files.readString(Path.of("src/test/java/com/example/shop/ShopApplication.java"));
        assertThat(Files.readString(Path.of("../../docs/spring-boot.md"))).contains(source);
    }

    private static ConfigurableApplicationContext startApplication(Daemon daemon, Class<?>... sources) {
        return SpringApplication.run(
                sources, new String[] {"--penstock.uri=" + daemon.getUri(), "--spring.jmx.enabled=true"});
    }

    private static Status getHealthStatus(ApplicationContext context) {
        return context.getBean(HealthEndpoint.class).healthForPath("penstock").getStatus();
    }

    private static double getQueueDepth(ApplicationContext context, String queue) {
        return context.getBean(MeterRegistry.class)
                .get("penstock.queue.depth")
                .tag("queue", queue)
                .gauge()
                .value();
    }
}
