package penstock.spring.codec;

import java.io.File;
import java.net.InetAddress;
import java.net.UnknownHostException;
import java.nio.charset.Charset;
import java.nio.file.Path;
import java.sql.Time;
import java.sql.Timestamp;
import java.time.Instant;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.TimeZone;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.springframework.core.ResolvableType;
import org.springframework.util.ClassUtils;
import org.springframework.util.MimeType;
import org.springframework.util.ReflectionUtils;

/**
 * The string form of a value class that Jackson or Java serialization does not preserve. These classes are always trusted.
 *
 * @param className the class or its base class, by name since spring-web is optional. It is part of the stored format.
 */
record TextFormat(
        String className, Function<Object, String> formatter, BiFunction<String, ClassLoader, Object> parser) {
    private static final String HTTP_PACKAGE = "org.springframework.http.";

    /** A subclass precedes its base class. */
    private static final List<TextFormat> FORMATS = List.of(
            forSpringWebClass("MediaType", "MediaType", text -> text),
            forSpringWebClass("HttpMethod", "HttpMethod", text -> text),
            forSpringWebClass("DefaultHttpStatusCode", "HttpStatusCode", Integer::valueOf),
            of(MimeType.class, MimeType::toString, MimeType::valueOf),
            of(Timestamp.class, time -> time.toInstant().toString(), text -> Timestamp.from(Instant.parse(text))),
            of(java.sql.Date.class, TextFormat::formatDate, text -> new java.sql.Date(parseEpochMillis(text))),
            of(Time.class, TextFormat::formatDate, text -> new Time(parseEpochMillis(text))),
            of(File.class, File::getPath, File::new),
            of(Path.class, Path::toString, Path::of),
            of(Charset.class, Charset::name, Charset::forName),
            of(TimeZone.class, TimeZone::getID, TimeZone::getTimeZone),
            of(InetAddress.class, InetAddress::toString, TextFormat::parseAddress),
            of(Pattern.class, pattern -> pattern.flags() + "/" + pattern, TextFormat::parsePattern),
            new TextFormat(Class.class.getName(), type -> ((Class<?>) type).getName(), TextFormat::parseClass),
            new TextFormat(ResolvableType.class.getName(), Object::toString, TextFormat::parseResolvableType));

    private static final ClassValue<Optional<TextFormat>> BY_CLASS = new ClassValue<>() {
        @Override
        protected Optional<TextFormat> computeValue(Class<?> type) {
            List<String> names = Stream.concat(
                            Stream.<Class<?>>iterate(type, Objects::nonNull, Class::getSuperclass),
                            ClassUtils.getAllInterfacesForClassAsSet(type).stream())
                    .map(Class::getName)
                    .toList();
            return FORMATS.stream()
                    .filter(format -> names.contains(format.className()))
                    .findFirst();
        }
    };

    /** Returns null if the class of {@code value} has no text format. */
    static TextFormat findFormat(Object value) {
        return BY_CLASS.get(value.getClass()).orElse(null);
    }

    static Object parseValue(String className, String text, ClassLoader classLoader) {
        for (TextFormat format : FORMATS) {
            if (format.className.equals(className)) {
                return format.parser.apply(text, classLoader);
            }
        }
        throw new IllegalArgumentException(className + " has no text format");
    }

    String formatValue(Object value) {
        return formatter.apply(value);
    }

    private static <T> TextFormat of(Class<T> type, Function<T, String> formatter, Function<String, T> parser) {
        return new TextFormat(
                type.getName(), value -> formatter.apply(type.cast(value)), (text, _) -> parser.apply(text));
    }

    /** Parses with the static {@code valueOf} method of {@code factoryName}. */
    private static TextFormat forSpringWebClass(String name, String factoryName, Function<String, Object> toArgument) {
        return new TextFormat(HTTP_PACKAGE + name, Object::toString, (text, classLoader) -> {
            Object argument = toArgument.apply(text);
            Class<?> factory = ClassUtils.resolveClassName(HTTP_PACKAGE + factoryName, classLoader);
            Class<?> parameterType = argument instanceof Integer ? int.class : String.class;
            return ReflectionUtils.invokeMethod(
                    ReflectionUtils.findMethod(factory, "valueOf", parameterType), null, argument);
        });
    }

    private static String formatDate(java.util.Date date) {
        return Instant.ofEpochMilli(date.getTime()).toString();
    }

    private static long parseEpochMillis(String text) {
        return Instant.parse(text).toEpochMilli();
    }

    /** Parses {@code host/literal} without a DNS lookup. */
    private static InetAddress parseAddress(String text) {
        int separatorIndex = text.lastIndexOf('/');
        InetAddress address = InetAddress.ofLiteral(text.substring(separatorIndex + 1));
        try {
            return separatorIndex <= 0
                    ? address
                    : InetAddress.getByAddress(text.substring(0, separatorIndex), address.getAddress());
        } catch (UnknownHostException e) {
            throw new IllegalArgumentException("Invalid address " + text, e);
        }
    }

    private static Pattern parsePattern(String text) {
        String[] parts = text.split("/", 2);
        return Pattern.compile(parts[1], Integer.parseInt(parts[0]));
    }

    /**
     * Loads a class without initializing it. If the receiver lacks the class, returns its name, which Spring's JSON
     * transformer accepts in the same headers.
     */
    private static Object parseClass(String name, ClassLoader classLoader) {
        try {
            return ClassUtils.forName(name, classLoader);
        } catch (ClassNotFoundException | NoClassDefFoundError _) {
            return name;
        }
    }

    /** Parses {@code java.util.Map<java.lang.String, ?>}. Like {@link #parseClass}, returns the text for a missing class. */
    private static Object parseResolvableType(String text, ClassLoader classLoader) {
        Deque<String> tokens = new ArrayDeque<>(List.of(text.replace(" ", "").split("(?=[<,>])|(?<=[<,>])")));
        try {
            return Objects.requireNonNullElse(parseGenericType(tokens, classLoader), ResolvableType.NONE);
        } catch (ClassNotFoundException | NoClassDefFoundError _) {
            return text;
        }
    }

    /** Returns null for an unresolved type. */
    private static ResolvableType parseGenericType(Deque<String> tokens, ClassLoader classLoader)
            throws ClassNotFoundException {
        String name = tokens.remove();
        if (name.equals("?")) {
            return null;
        }
        Class<?> type = ClassUtils.forName(name, classLoader);
        List<ResolvableType> arguments = new ArrayList<>();
        if ("<".equals(tokens.peek())) {
            while (!tokens.remove().equals(">")) {
                arguments.add(parseGenericType(tokens, classLoader));
            }
        }
        return arguments.stream().allMatch(Objects::isNull)
                ? ResolvableType.forClass(type)
                : ResolvableType.forClassWithGenerics(type, arguments.toArray(ResolvableType[]::new));
    }
}
