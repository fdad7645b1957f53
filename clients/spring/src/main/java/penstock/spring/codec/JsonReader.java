package penstock.spring.codec;

import static penstock.spring.codec.JsonTypes.getElementType;
import static penstock.spring.codec.JsonTypes.getPropertyType;

import java.lang.reflect.Array;
import java.lang.reflect.Constructor;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Properties;
import java.util.UUID;
import java.util.function.Function;
import org.springframework.beans.BeanUtils;
import org.springframework.integration.handler.DelayHandler;
import org.springframework.integration.history.MessageHistory;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageHeaders;
import org.springframework.util.Assert;
import org.springframework.util.MimeType;
import tools.jackson.core.JsonParser;
import tools.jackson.core.JsonToken;

/** Reads a JSON value according to its {@link JsonTypes type tree}. Each method starts on the first token of its value. */
record JsonReader(JsonMapping mapping, TrustedTypes trustedTypes) {
    // These constructors are not public: Spring exposes them only to Jackson.
    private static final Constructor<MessageHistory> HISTORY_CONSTRUCTOR =
            getConstructor(MessageHistory.class, List.class);
    private static final Constructor<DelayHandler.DelayedMessageWrapper> DELAYED_CONSTRUCTOR =
            getConstructor(DelayHandler.DelayedMessageWrapper.class, Message.class, long.class);

    Object decodeValue(byte[] json, Object type) {
        return readDocument(json, parser -> readValue(parser, type));
    }

    Map<String, Object> decodeProperties(byte[] json, Object types) {
        return readDocument(json, parser -> readProperties(parser, types));
    }

    static MessageKind getMessageKind(Object messageType) {
        return getPropertyType(messageType, JsonTypes.KIND) instanceof String kind
                ? MessageKind.valueOf(kind)
                : MessageKind.GENERIC;
    }

    /** @param headers is modified */
    static Message<?> createMessage(Object messageType, Map<String, Object> headers, Object payload, Object related) {
        headers.computeIfPresent(MessageHeaders.ID, (_, id) -> UUID.fromString(id.toString()));
        headers.computeIfPresent(MessageHeaders.TIMESTAMP, (_, time) -> ((Number) time).longValue());
        ExactHeaders exactHeaders = new ExactHeaders(headers);
        if (getPropertyType(messageType, JsonTypes.ABSENT) instanceof List<?> absentNames) {
            Map<String, Object> remaining = new HashMap<>(exactHeaders);
            remaining.keySet().removeAll(absentNames);
            exactHeaders = ExactHeaders.copyOf(remaining);
        }
        return getMessageKind(messageType).createMessage(payload, exactHeaders, (Message<?>) related);
    }

    private <T> T readDocument(byte[] json, Function<JsonParser, T> reader) {
        try (JsonParser parser = mapping.getMapper().createParser(json)) {
            Assert.notNull(parser.nextToken(), "a field is empty");
            T value = reader.apply(parser);
            Assert.isNull(parser.nextToken(), "a field has text after its value");
            return value;
        }
    }

    private Object readValue(JsonParser parser, Object type) {
        if (type instanceof String className) {
            return mapping.getMapper().readValue(parser, trustedTypes.loadClass(className));
        }
        if (type instanceof Map<?, ?> tags) {
            Assert.isTrue(tags.size() == 1, "a type needs exactly one tag");
            Map.Entry<?, ?> tag = tags.entrySet().iterator().next();
            return readTaggedValue(parser, (String) tag.getKey(), tag.getValue());
        }
        return switch (parser.currentToken()) {
            case START_ARRAY -> readList(parser, type);
            case START_OBJECT -> readProperties(parser, null);
            case VALUE_NUMBER_INT -> parser.getNumberValue();
            case VALUE_NUMBER_FLOAT -> parser.getDoubleValue();
            case VALUE_TRUE, VALUE_FALSE -> parser.getBooleanValue();
            case VALUE_NULL -> null;
            default -> parser.getString();
        };
    }

    private Object readTaggedValue(JsonParser parser, String tag, Object argument) {
        return switch (tag) {
            case JsonTypes.MAP -> readProperties(parser, argument);
            case JsonTypes.SET -> new LinkedHashSet<>(readList(parser, argument));
            case JsonTypes.PAIRS -> createMap(readList(parser, argument));
            case JsonTypes.CONTAINER -> readContainer(parser, argument);
            case JsonTypes.ARRAY -> readArray(parser, argument);
            case JsonTypes.OBJECT -> readObject(parser, argument);
            case JsonTypes.ENUM -> getEnumConstant(trustedTypes.loadClass((String) argument), readString(parser));
            case JsonTypes.TEXT ->
                TextFormat.parseValue((String) argument, readString(parser), trustedTypes.getClassLoader());
            case JsonTypes.OPTIONAL -> Optional.ofNullable(readValue(parser, argument));
            case JsonTypes.THROWABLE ->
                Throwables.createThrowable((Map<?, ?>) readValue(parser, argument), trustedTypes);
            case JsonTypes.MESSAGE -> readMessage(parser, argument);
            case JsonTypes.DELAYED -> createDelayedWrapper((Map<?, ?>) readValue(parser, argument));
            case JsonTypes.HISTORY -> createHistory(readList(parser, argument));
            case JsonTypes.MIME -> MimeType.valueOf(readString(parser));
            default -> throw new IllegalArgumentException("unknown type tag " + tag);
        };
    }

    private static String readString(JsonParser parser) {
        Assert.isTrue(parser.hasToken(JsonToken.VALUE_STRING), "expected a string");
        return parser.getString();
    }

    private List<Object> readList(JsonParser parser, Object types) {
        Assert.isTrue(parser.isExpectedStartArrayToken(), "expected an array");
        List<Object> elements = new ArrayList<>();
        while (parser.nextToken() != JsonToken.END_ARRAY) {
            elements.add(readValue(parser, getElementType(types, elements.size())));
        }
        return elements;
    }

    private Map<String, Object> readProperties(JsonParser parser, Object types) {
        return readMap(parser, name -> readValue(parser, getPropertyType(types, name)));
    }

    private static Map<String, Object> readMap(JsonParser parser, Function<String, Object> valueReader) {
        Assert.isTrue(parser.isExpectedStartObjectToken(), "expected an object");
        Map<String, Object> map = new LinkedHashMap<>();
        for (String name = parser.nextName(); name != null; name = parser.nextName()) {
            parser.nextToken();
            map.put(name, valueReader.apply(name));
        }
        return map;
    }

    private Object readContainer(JsonParser parser, Object arguments) {
        Object contents = readValue(parser, getElementType(arguments, 1));
        Class<?> enumClass = getElementType(arguments, 2) instanceof String name ? trustedTypes.loadClass(name) : null;
        return Containers.createContainer((String) getElementType(arguments, 0), enumClass, contents, trustedTypes);
    }

    private Object readArray(JsonParser parser, Object arguments) {
        Class<?> type = trustedTypes.loadClass((String) getElementType(arguments, 0));
        List<Object> elements = readList(parser, getElementType(arguments, 1));
        return elements.toArray((Object[]) Array.newInstance(type.getComponentType(), elements.size()));
    }

    private Object readObject(JsonParser parser, Object arguments) {
        ObjectLayout layout = mapping.getLayout(trustedTypes.loadClass((String) getElementType(arguments, 0)));
        JsonReader fieldReader = new JsonReader(mapping, layout.getFieldTypes());
        Object types = getElementType(arguments, 1);
        return layout.createInstance(readMap(parser, name -> {
            if (layout.hasProperty(name)) {
                return fieldReader.readValue(parser, getPropertyType(types, name));
            }
            // The class of a removed field may be gone, or no longer declared.
            parser.skipChildren();
            return null;
        }));
    }

    private Message<?> readMessage(JsonParser parser, Object messageType) {
        Map<String, Object> headers = new HashMap<>();
        Map<String, Object> parts = readMap(parser, part -> {
            if (!part.equals(JsonTypes.HEADERS)) {
                return readValue(parser, getPropertyType(messageType, part));
            }
            headers.putAll(readProperties(parser, getPropertyType(messageType, part)));
            return headers;
        });
        Object related = parts.get(getMessageKind(messageType).getRelatedMessageName());
        return createMessage(messageType, headers, parts.get(JsonTypes.PAYLOAD), related);
    }

    @SuppressWarnings({"unchecked", "rawtypes"})
    private static Object getEnumConstant(Class type, String name) {
        return Enum.valueOf(type, name);
    }

    private static Map<Object, Object> createMap(List<Object> pairs) {
        Map<Object, Object> map = new LinkedHashMap<>();
        for (Object element : pairs) {
            List<?> pair = (List<?>) element;
            Assert.isTrue(pair.size() == 2, "expected a key and a value");
            map.put(pair.get(0), pair.get(1));
        }
        return map;
    }

    private static Object createDelayedWrapper(Map<?, ?> parts) {
        return BeanUtils.instantiateClass(DELAYED_CONSTRUCTOR, parts.get("original"), parts.get("requestDate"));
    }

    private static MessageHistory createHistory(List<Object> components) {
        List<Properties> entries = new ArrayList<>();
        for (Object component : components) {
            Properties entry = new MessageHistory.Entry();
            entry.putAll((Map<?, ?>) component);
            entries.add(entry);
        }
        return BeanUtils.instantiateClass(HISTORY_CONSTRUCTOR, entries);
    }

    private static <T> Constructor<T> getConstructor(Class<T> type, Class<?>... parameterTypes) {
        try {
            return type.getDeclaredConstructor(parameterTypes);
        } catch (NoSuchMethodException e) {
            throw new IllegalStateException("This version of Spring Integration is not supported", e);
        }
    }
}
