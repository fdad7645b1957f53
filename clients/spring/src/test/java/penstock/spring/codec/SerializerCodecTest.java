package penstock.spring.codec;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.Map;
import org.junit.jupiter.api.Test;
import org.springframework.core.serializer.DefaultDeserializer;
import org.springframework.core.serializer.DefaultSerializer;
import org.springframework.integration.channel.QueueChannel;
import org.springframework.integration.support.converter.AllowListDeserializingConverter;
import org.springframework.integration.support.json.JacksonMessagingUtils;
import org.springframework.messaging.Message;
import org.springframework.messaging.support.GenericMessage;
import penstock.spring.codec.Payloads.Card;
import tools.jackson.databind.json.JsonMapper;

class SerializerCodecTest {
    private final SerializerCodec codec = new SerializerCodec(new DefaultSerializer(), new DefaultDeserializer());
    private final Message<?> message = new GenericMessage<>(new Card("4111", 5), Map.of("count", 2L));

    @Test
    void springsJavaSerializerPreservesAMessage() {
        assertThat(codec.decode(codec.encode(message))).isEqualTo(message);
    }

    @Test
    void springsJacksonMapperPreservesAMessage() {
        JsonMapper mapper = JacksonMessagingUtils.messagingAwareMapper("penstock.spring.codec");
        SerializerCodec json = new SerializerCodec(
                (value, output) -> mapper.writeValue(output, value), input -> mapper.readValue(input, Object.class));
        Message<?> text = new GenericMessage<>("x", Map.of("count", 2));
        assertThat(json.decode(json.encode(text))).isEqualTo(text);
    }

    @Test
    void aHeaderThatSpringWouldDropIsRejectedUnlessItIsTransient() {
        Message<?> withHandles =
                new GenericMessage<>("x", Map.of("thread", Thread.currentThread(), "replyChannel", new QueueChannel()));
        assertThatThrownBy(() -> codec.encode(withHandles)).hasMessageContaining("headers[thread]: ");
        assertThat(codec.decode(codec.withTransientHeaders("thr*").encode(withHandles))
                        .getHeaders())
                .containsOnlyKeys("id", "timestamp");
    }

    @Test
    void aMessageThatTheDeserializerRejectsFailsItsSender() {
        AllowListDeserializingConverter converter = new AllowListDeserializingConverter();
        converter.setAllowedPatterns("java.*", "org.springframework.*");
        SerializerCodec restricted =
                new SerializerCodec(new DefaultSerializer(), input -> converter.convert(input.readAllBytes()));
        Message<?> text = new GenericMessage<>("x");
        assertThat(restricted.decode(restricted.encode(text))).isEqualTo(text);
        assertThatThrownBy(() -> restricted.encode(message)).hasMessageContaining("Card");
    }

    @Test
    void aSerializerOfThePayloadAloneKeepsTheIdAndRejectsOtherHeaders() {
        SerializerCodec payloadOnly = new SerializerCodec(
                (value, output) -> output.write(value.getPayload().toString().getBytes(UTF_8)),
                input -> new GenericMessage<>(new String(input.readAllBytes(), UTF_8)));
        Message<?> text = new GenericMessage<>("x");
        assertThat(payloadOnly.decode(payloadOnly.encode(text))).isEqualTo(text);
        assertThatThrownBy(() -> payloadOnly.encode(new GenericMessage<>("x", Map.of("count", 2))))
                .hasMessageContaining("headers[count]: ");
    }
}
