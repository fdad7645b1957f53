package penstock.spring.example;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.core.env.MapPropertySource;
import org.springframework.integration.support.MessageBuilder;
import org.springframework.messaging.MessageChannel;
import org.springframework.messaging.MessagingException;
import org.springframework.messaging.PollableChannel;
import penstock.spring.channel.PenstockChannel;
import penstock.spring.harness.Daemon;
import penstock.spring.harness.FailingHandler;
import penstock.spring.harness.PenstockTestBase;

/** What docs/spring.md shows. */
class ManualTest extends PenstockTestBase {
    private static AnnotationConfigApplicationContext startOrders() {
        var context = new AnnotationConfigApplicationContext();
        context.getEnvironment()
                .getPropertySources()
                .addFirst(Daemon.getShared().getPropertySource());
        context.register(Orders.class);
        context.refresh();
        return context;
    }

    private AnnotationConfigApplicationContext startExample(Class<?> example, Map<String, Object> beans) {
        var context = new AnnotationConfigApplicationContext();
        context.getEnvironment()
                .getPropertySources()
                .addFirst(new MapPropertySource("example", Map.of("shipments.timeout", 0)));
        context.getBeanFactory().registerSingleton("penstock", penstock);
        beans.forEach(context.getBeanFactory()::registerSingleton);
        context.register(example);
        context.refresh();
        return context;
    }

    private static String readSource(String className) throws IOException {
        return Files.readString(Path.of("src/test/java/penstock/spring/example", className + ".java"));
    }

    @Test
    void theExampleFinishesAnOrderAfterARestart() {
        Orders.Item tea = new Orders.Item(name, "tea", 2);
        Orders.Item milk = new Orders.Item(name, "milk", 2);
        try (var context = startOrders()) {
            context.getBean("items", PollableChannel.class).send(createMessage(tea));
            await().until(() -> penstock.messageStore("orders").messageGroupSize(name) == 1);
        }
        try (var context = startOrders()) {
            context.getBean("items", PollableChannel.class).send(createMessage(milk));
            assertThat(receivePayload(context.getBean("wholeOrders", PollableChannel.class)))
                    .isEqualTo(List.of(tea, milk));
        }
        assertThat(penstock.messageStore("orders").getMessageGroupCount()).isZero();
    }

    @Test
    void theDelayerReleasesAReminderAfterARestart() {
        try (var context = startExample(Reminders.class, Map.of())) {
            context.getBean("newReminders", MessageChannel.class)
                    .send(MessageBuilder.withPayload(name)
                            .setHeader("delay", 1000)
                            .build());
        }
        try (var _ = startExample(Reminders.class, Map.of())) {
            assertThat(receivePayload(penstock.channel("due-reminders"))).isEqualTo(name);
            await().until(() -> penstock.messageStore("reminders").getMessageCount() == 0);
        }
    }

    @Test
    void theReaperExpiresIncompleteAndCompletedShipments() {
        try (var context = startExample(Shipments.class, Map.of())) {
            Stream.of(createPart("complete", 1, 1), createPart("incomplete", 2, 2))
                    .forEach(context.getBean("parcels", MessageChannel.class)::send);
            assertThat(receivePayload(penstock.channel("shipments"))).isEqualTo(List.of(1));
            assertThat(receivePayload(penstock.channel("stray-parcels"))).isEqualTo(2);
            await().until(() -> penstock.messageStore("shipments").getMessageGroupCount() == 0);
        }
    }

    @Test
    void theErrorChannelStoresAFailedPaymentOnce() {
        FailingHandler bank = new FailingHandler(Integer.MAX_VALUE);
        PenstockChannel payments = penstock.channel("payments");
        PenstockChannel errors = penstock.channel("payment-errors");
        try (var _ = startExample(Payments.class, Map.of("bank", bank))) {
            payments.send(createMessage(name));
            await().until(() -> payments.getQueueSize() == 0);
        }
        assertThat(bank.getAttempts()).hasSize(3);
        assertThat(errors.getQueueSize()).isOne();
        MessagingException failure = (MessagingException) receivePayload(errors);
        assertThat(failure).hasRootCauseMessage("planned failure");
        assertThat(failure.getFailedMessage().getPayload()).isEqualTo(name);
    }

    @Test
    void theManualShowsTheCodeThatIsTested() throws IOException {
        String manual = Files.readString(Path.of("../../docs/spring.md"));
        String orders = readSource("Orders");
        assertThat(manual).contains(orders.substring(orders.indexOf("import ")));
        for (String className : List.of("Reminders", "Shipments", "Payments")) {
            String source = readSource(className);
            assertThat(manual).contains(source.substring(source.indexOf("/**")));
        }
        String xml = Files.readString(Path.of("src/test/resources/channels.xml"));
        assertThat(manual)
                .contains(xml.substring(xml.indexOf("  <bean "), xml.indexOf("</beans>"))
                        .replaceAll("(?m)^  ", ""));
    }
}
