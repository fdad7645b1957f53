package penstock.spring.codec;

import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.Map;
import org.springframework.messaging.Message;
import org.springframework.messaging.converter.MessageConversionException;
import tools.jackson.core.StreamReadConstraints;
import tools.jackson.core.StreamWriteConstraints;
import tools.jackson.core.json.JsonFactory;
import tools.jackson.databind.DeserializationFeature;
import tools.jackson.databind.cfg.DateTimeFeature;
import tools.jackson.databind.json.JsonMapper;

/**
 * The default codec. The fields {@code headers} and {@code payload} are plain JSON, for any language to read and write.
 *
 * <p>The Java types are in the optional field {@code types}. A {@code byte[]} payload is stored verbatim. A message that
 * would not be decoded equal is rejected.
 */
public final class JsonCodec implements MessageCodec {
    private static final String TYPES_FIELD = "types";
    private static final String BYTES_TYPE = "bytes";

    /** The application's mapper might omit the nulls of a type tree. */
    private static final JsonMapper TYPES_MAPPER = JsonMapper.shared();

    private final JsonMapping mapping;
    private final HeaderFilter headerFilter;
    private final JsonReader reader;

    /** @param trustedTypes class names in which {@code *} matches any text, such as {@code com.example.*} */
    public JsonCodec(String... trustedTypes) {
        this(createDefaultMapper(), trustedTypes);
    }

    /** @param mapper converts the application's own classes */
    public JsonCodec(JsonMapper mapper, String... trustedTypes) {
        // Values are read from the middle of a document.
        this(
                new JsonMapping(
                        mapper.rebuild()
                                .disable(DeserializationFeature.FAIL_ON_TRAILING_TOKENS)
                                .build(),
                        new TrustedTypes(trustedTypes)),
                new HeaderFilter());
    }

    private JsonCodec(JsonMapping mapping, HeaderFilter headerFilter) {
        this.mapping = mapping;
        this.headerFilter = headerFilter;
        reader = new JsonReader(mapping, mapping.getTrustedTypes());
    }

    /** Returns a codec that also omits the headers whose names match {@code patterns}, such as {@code kafka_*}. */
    public JsonCodec withTransientHeaders(String... patterns) {
        return new JsonCodec(mapping, headerFilter.withTransientHeaders(patterns));
    }

    @Override
    public Map<String, byte[]> encode(Message<?> message) {
        return UnstorableValueException.encodeOrReject(message, () -> encodeFields(message));
    }

    @Override
    public Message<?> decode(Map<String, byte[]> fields) {
        byte[] payload = fields.get(JsonTypes.PAYLOAD);
        if (payload == null) {
            throw new MessageConversionException("The entry has no payload field, only " + fields.keySet());
        }
        try {
            Object types = fields.containsKey(TYPES_FIELD) ? reader.decodeValue(fields.get(TYPES_FIELD), null) : null;
            byte[] headers = fields.get(JsonTypes.HEADERS);
            Object payloadType = JsonTypes.getPropertyType(types, JsonTypes.PAYLOAD);
            String relatedName = JsonReader.getMessageKind(types).getRelatedMessageName();
            byte[] related = relatedName == null ? null : fields.get(relatedName);
            return JsonReader.createMessage(
                    types,
                    headers == null
                            ? new HashMap<>()
                            : reader.decodeProperties(headers, JsonTypes.getPropertyType(types, JsonTypes.HEADERS)),
                    BYTES_TYPE.equals(payloadType) ? payload : reader.decodeValue(payload, payloadType),
                    related == null
                            ? null
                            : reader.decodeValue(related, JsonTypes.getPropertyType(types, relatedName)));
        } catch (MessageConversionException e) {
            throw e;
        } catch (RuntimeException e) {
            throw new MessageConversionException("The entry is not a message in JSON: " + e.getMessage(), e);
        }
    }

    private Map<String, byte[]> encodeFields(Message<?> message) {
        EncodedValue rawPayload =
                message.getPayload() instanceof byte[] bytes ? new EncodedValue(bytes, BYTES_TYPE) : null;
        JsonEncoder.EncodedMessage encoded =
                new JsonEncoder(mapping, headerFilter).encodeMessage(message, rawPayload, mapping.getTrustedTypes());
        Map<String, byte[]> fields = new LinkedHashMap<>();
        encoded.parts().forEach((name, part) -> fields.put(name, part.json()));
        if (!encoded.type().isEmpty()) {
            fields.put(TYPES_FIELD, TYPES_MAPPER.writeValueAsBytes(encoded.type()));
        }
        return fields;
    }

    /** The daemon limits a message's size. A lower limit here would reject valid strings. */
    private static JsonMapper createDefaultMapper() {
        StreamReadConstraints limits = StreamReadConstraints.builder()
                .maxStringLength(Integer.MAX_VALUE)
                .maxNameLength(Integer.MAX_VALUE)
                // A value is verified alone, and then embedded in the headers or in an enclosing message.
                .maxNestingDepth(2 * StreamWriteConstraints.DEFAULT_MAX_DEPTH)
                .build();
        return JsonMapper.builder(
                        JsonFactory.builder().streamReadConstraints(limits).build())
                .disable(DateTimeFeature.ADJUST_DATES_TO_CONTEXT_TIME_ZONE)
                .enable(DateTimeFeature.WRITE_DATES_WITH_ZONE_ID)
                .build();
    }
}
