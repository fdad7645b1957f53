package penstock.spring.boot;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.example.shop.ShopApplication.Order;
import java.math.BigDecimal;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.autoconfigure.ssl.SslAutoConfiguration;
import org.springframework.boot.test.context.FilteredClassLoader;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageHandlingException;
import org.springframework.messaging.support.ErrorMessage;
import org.springframework.messaging.support.GenericMessage;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.support.TransactionTemplate;
import penstock.spring.Penstock;
import penstock.spring.channel.PenstockChannel;
import penstock.spring.codec.JavaSerializationCodec;
import penstock.spring.codec.MessageCodec;
import penstock.spring.harness.Daemon;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.json.JsonMapper;

class AutoConfigurationTest {
    static final ApplicationContextRunner RUNNER = new ApplicationContextRunner()
            .withConfiguration(AutoConfigurations.of(
                    SslAutoConfiguration.class,
                    PenstockAutoConfiguration.class,
                    PenstockHealthAutoConfiguration.class,
                    PenstockMetricsAutoConfiguration.class,
                    PenstockTransactionAutoConfiguration.class));

    private final ApplicationContextRunner runner =
            RUNNER.withPropertyValues("penstock.uri=" + Daemon.getShared().getUri());

    record Envelope<T>(T body) {}

    @Test
    void withoutADatabasePenstockManagesTransactions() {
        runner.run(context -> {
            PenstockChannel channel = context.getBean(Penstock.class).channel("transactional");
            new TransactionTemplate(context.getBean(PlatformTransactionManager.class)).executeWithoutResult(_ -> {
                channel.send(new GenericMessage<>("x"));
                assertThat(channel.getQueueSize()).isZero();
            });
            assertThat(channel.getQueueSize()).isOne();
        });
    }

    @Test
    void actuatorAndMicrometerAreOptional() {
        runner.withClassLoader(new FilteredClassLoader("org.springframework.boot.health", "io.micrometer.core"))
                .run(context -> assertThat(context)
                        .hasSingleBean(Penstock.class)
                        .doesNotHaveBean("penstockHealthIndicator")
                        .doesNotHaveBean("penstockQueueMetrics"));
    }

    @Test
    void theHealthIndicatorCanBeDisabled() {
        runner.withPropertyValues("management.health.penstock.enabled=false")
                .run(context -> assertThat(context).doesNotHaveBean("penstockHealthIndicator"));
    }

    @Test
    void theApplicationsOwnBeansTakePrecedence() {
        runner.withBean(
                        "own",
                        Penstock.class,
                        () -> new Penstock(Daemon.getShared().getUri()))
                .withBean("codec", MessageCodec.class, JavaSerializationCodec::new)
                .run(context -> assertThat(context)
                        .doesNotHaveBean("penstock")
                        .doesNotHaveBean("penstockCodec")
                        .hasBean("penstockHealthIndicator"));
    }

    /** Also covers the codec's field access and exceptions on the version of Jackson that Boot manages. */
    @Test
    void theCodecFollowsItsProperties() {
        runner.withPropertyValues("penstock.trusted-types=penstock.spring.boot.*", "penstock.transient-headers=kafka_*")
                .run(context -> {
                    MessageCodec codec = context.getBean(MessageCodec.class);
                    Message<?> message = new GenericMessage<>(
                            new Envelope<>(new BigDecimal("1.10")), Map.of("kafka_consumer", Thread.currentThread()));
                    Message<?> copy = codec.decode(codec.encode(message));
                    assertThat(copy.getPayload()).isEqualTo(message.getPayload());
                    assertThat(copy.getHeaders()).containsOnlyKeys("id", "timestamp");
                    assertThat(codec.decode(codec.encode(new ErrorMessage(new MessageHandlingException(copy))))
                                    .getPayload())
                            .isInstanceOf(MessageHandlingException.class);
                    assertThatThrownBy(() -> codec.encode(new GenericMessage<>(new Order("tea", 1))))
                            .hasMessageContaining("not a trusted type");
                });
        runner.withPropertyValues("penstock.codec=java")
                .run(context -> assertThat(context).hasSingleBean(JavaSerializationCodec.class));
    }

    @Test
    void theTimeoutPropertyOverridesTheUri() {
        RUNNER.withPropertyValues("penstock.uri=" + Daemon.getShared().getUri() + "?timeout=9s", "penstock.timeout=3s")
                .run(context -> assertThat(ConnectionSettings.createUri(context.getBean(PenstockProperties.class))
                                .getTimeout())
                        .isEqualTo(Duration.ofSeconds(3)));
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "127.0.0.1:1", "http://127.0.0.1", "redis://:se cret@127.0.0.1"})
    void aMalformedUriFailsTheStartupWithoutShowingThePassword(String uri) {
        RUNNER.withPropertyValues("penstock.uri=" + uri)
                .run(context -> assertThat(context)
                        .getFailure()
                        .rootCause()
                        .hasMessageContaining("penstock.uri must have the form")
                        .hasMessageNotContaining("cret"));
    }

    @Test
    void anUnknownSslBundleFailsTheStartup() {
        runner.withPropertyValues("penstock.ssl.bundle=absent")
                .run(context -> assertThat(context).getFailure().hasMessageContaining("'absent'"));
    }

    @Test
    void everyPropertyHasMetadataWithADescription() {
        JsonNode metadata =
                JsonMapper.shared().readTree(Path.of("target/classes/META-INF/spring-configuration-metadata.json"));
        assertThat(metadata.get("properties").values())
                .allMatch(property -> property.has("description"))
                .map(property -> property.get("name").stringValue())
                .containsExactlyInAnyOrder(
                        "management.health.penstock.enabled",
                        "penstock.uri",
                        "penstock.password",
                        "penstock.timeout",
                        "penstock.codec",
                        "penstock.trusted-types",
                        "penstock.transient-headers",
                        "penstock.ssl.bundle");
    }
}
