package penstock.spring.codec;

import static java.nio.charset.StandardCharsets.UTF_8;
import static penstock.spring.codec.JsonTypes.createClassTag;
import static penstock.spring.codec.JsonTypes.createTag;
import static penstock.spring.codec.JsonTypes.putType;

import java.io.ByteArrayOutputStream;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.UUID;
import java.util.function.Function;
import org.springframework.integration.handler.DelayHandler;
import org.springframework.integration.history.MessageHistory;
import org.springframework.messaging.Message;
import org.springframework.util.MimeType;
import tools.jackson.core.JsonGenerator;

/**
 * Writes one value as plain JSON. Each method returns the {@link JsonTypes type tree} of what it wrote.
 *
 * <p>{@link JsonEncoder} verifies the result.
 */
final class JsonWriter {
    private final JsonEncoder encoder;
    private final JsonMapping mapping;
    private final boolean usesFieldAccess;
    private TrustedTypes trustedTypes;
    private boolean hasUsedMapper;

    /** @param usesFieldAccess whether to write field by field each object that Jackson does not restore equal */
    JsonWriter(JsonEncoder encoder, JsonMapping mapping, TrustedTypes trustedTypes, boolean usesFieldAccess) {
        this.encoder = encoder;
        this.mapping = mapping;
        this.trustedTypes = trustedTypes;
        this.usesFieldAccess = usesFieldAccess;
    }

    EncodedValue encodeValue(Object value) {
        return writeDocument(generator -> writeValue(generator, value));
    }

    /** The type of the result is the map of the properties' types, without a tag. */
    EncodedValue encodeProperties(Map<String, ?> properties) {
        return writeDocument(generator -> writeProperties(generator, properties, false));
    }

    /** Returns true if Jackson has converted an object, so that field access might give another result. */
    boolean hasUsedMapper() {
        return hasUsedMapper;
    }

    private EncodedValue writeDocument(Function<JsonGenerator, Object> writer) {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream(128);
        Object type;
        try (JsonGenerator generator = mapping.getMapper().createGenerator(bytes)) {
            type = writer.apply(generator);
        }
        return new EncodedValue(bytes.toByteArray(), type);
    }

    private Object writeValue(JsonGenerator generator, Object value) {
        switch (value) {
            case null -> generator.writeNull();
            case String text -> generator.writeString(text);
            case Boolean flag -> generator.writeBoolean(flag);
            case Integer number -> generator.writeNumber(number);
            case Double number when Double.isFinite(number) -> generator.writeNumber(number);
            case Long _, UUID _ -> {
                mapping.getMapper().writeValue(generator, value);
                return value.getClass().getName();
            }
            case JsonEncoder.Timestamp timestamp -> generator.writeNumber(timestamp.epochMillis());
            case EncodedValue encoded -> {
                return writeEncodedValue(generator, encoded);
            }
            case Message<?> message -> {
                return writeEncodedValue(generator, encoder.encodeNestedMessage(message, trustedTypes));
            }
            case Throwable throwable -> {
                return writeEncodedValue(generator, encoder.encodeThrowable(throwable, trustedTypes));
            }
            default -> {
                encoder.enterValue(value);
                try {
                    return writeComposite(generator, value);
                } finally {
                    encoder.exitValue(value);
                }
            }
        }
        return null;
    }

    private static Object writeEncodedValue(JsonGenerator generator, EncodedValue encoded) {
        generator.writeRawValue(new String(encoded.json(), UTF_8));
        return encoded.type();
    }

    private Object writeComposite(JsonGenerator generator, Object value) {
        return switch (value) {
            case MessageHistory history -> {
                writeList(generator, history.stream().map(LinkedHashMap::new).toList());
                yield createTag(JsonTypes.HISTORY, null);
            }
            case Collection<?> _, Map<?, ?> _ -> writeContainer(generator, value);
            case Optional<?> optional -> createTag(JsonTypes.OPTIONAL, writeValue(generator, optional.orElse(null)));
            case DelayHandler.DelayedMessageWrapper delayed -> {
                Map<String, Object> parts = new TreeMap<>(
                        Map.of("requestDate", delayed.getRequestDate(), "original", delayed.getOriginal()));
                yield createTag(JsonTypes.DELAYED, createTag(JsonTypes.MAP, writeProperties(generator, parts, true)));
            }
            default -> {
                TextFormat format = TextFormat.findFormat(value);
                if (format == null) {
                    yield writeObject(generator, value);
                }
                generator.writeString(format.formatValue(value));
                yield value.getClass() == MimeType.class
                        ? createTag(JsonTypes.MIME, null)
                        : createTag(JsonTypes.TEXT, format.className());
            }
        };
    }

    private Object writeObject(JsonGenerator generator, Object value) {
        Class<?> type = switch (value) {
            case Enum<?> constant -> constant.getDeclaringClass();
            case ZoneId _ -> ZoneId.class;
            default -> value.getClass();
        };
        trustedTypes.requireTrusted(type);
        if (usesFieldAccess) {
            try {
                return writeEncodedValue(generator, encoder.encodeWithMapper(value, type, trustedTypes));
            } catch (UnstorableValueException mapperFailure) {
                return writeWithoutMapper(generator, value, type, mapperFailure);
            }
        }
        hasUsedMapper = true;
        mapping.getMapper().writeValue(generator, value);
        return type.getName();
    }

    private Object writeWithoutMapper(
            JsonGenerator generator, Object value, Class<?> type, UnstorableValueException mapperFailure) {
        if (value instanceof Enum<?> constant) {
            generator.writeString(constant.name());
            return createTag(JsonTypes.ENUM, type.getName());
        }
        if (value instanceof Object[] elements) {
            return createClassTag(JsonTypes.ARRAY, type, writeList(generator, Arrays.asList(elements)));
        }
        if (ClassFields.isJdkClass(type) || !mapping.getLayout(type).supportsFieldAccess()) {
            throw mapperFailure;
        }
        ObjectLayout layout = mapping.getLayout(type);
        TrustedTypes enclosingTypes = trustedTypes;
        trustedTypes = layout.getFieldTypes();
        Object fieldTypes = writeProperties(generator, layout.getPropertyValues(value), true);
        trustedTypes = enclosingTypes;
        return createClassTag(JsonTypes.OBJECT, type, fieldTypes);
    }

    private Object writeContainer(JsonGenerator generator, Object container) {
        Object contentType = switch (container) {
            case Map<?, ?> map -> writeMap(generator, map);
            case Set<?> set -> createTag(JsonTypes.SET, writeList(generator, set));
            default -> writeList(generator, (Collection<?>) container);
        };
        Class<?> type = Containers.findRequiredClass(container, trustedTypes);
        if (type == null) {
            return contentType;
        }
        if (!Containers.isBuiltIn(type)) {
            trustedTypes.requireTrusted(type);
        }
        if (Containers.getComparator(container) != null && Containers.isBuiltIn(type)) {
            throw new UnstorableValueException("the comparator of a " + type.getName() + " cannot be stored as JSON");
        }
        Class<?> enumClass = Containers.findEnumClass(container);
        if (enumClass == null) {
            return createClassTag(JsonTypes.CONTAINER, type, contentType);
        }
        trustedTypes.requireTrusted(enumClass);
        return createTag(JsonTypes.CONTAINER, Arrays.asList(type.getName(), contentType, enumClass.getName()));
    }

    private Object writeList(JsonGenerator generator, Collection<?> elements) {
        List<Object> types = new ArrayList<>(elements.size());
        generator.writeStartArray();
        for (Object element : elements) {
            try {
                types.add(writeValue(generator, element));
            } catch (UnstorableValueException e) {
                throw e.prependPath("[" + types.size() + "]");
            }
        }
        generator.writeEndArray();
        return types.stream().allMatch(Objects::isNull) ? null : types;
    }

    private Object writeMap(JsonGenerator generator, Map<?, ?> map) {
        if (map.keySet().stream().allMatch(String.class::isInstance)) {
            Object types = writeProperties(generator, map, false);
            return types == null ? null : createTag(JsonTypes.MAP, types);
        }
        List<?> pairs = map.entrySet().stream()
                .map(entry -> Arrays.asList(entry.getKey(), entry.getValue()))
                .toList();
        return createTag(JsonTypes.PAIRS, writeList(generator, pairs));
    }

    /** @param areFields whether an error's path shows a name as {@code .name} or as {@code [name]} */
    private Object writeProperties(JsonGenerator generator, Map<?, ?> properties, boolean areFields) {
        Map<String, Object> types = new LinkedHashMap<>();
        generator.writeStartObject();
        properties.forEach((key, value) -> {
            String name = (String) key;
            try {
                putType(types, name, writeValue(generator.writeName(name), value));
            } catch (UnstorableValueException e) {
                throw e.prependPath(areFields ? "." + name : "[" + name + "]");
            }
        });
        generator.writeEndObject();
        return types.isEmpty() ? null : types;
    }
}
