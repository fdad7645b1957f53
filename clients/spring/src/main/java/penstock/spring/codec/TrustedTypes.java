package penstock.spring.codec;

import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.springframework.integration.routingslip.RoutingSlipRouteStrategy;
import org.springframework.messaging.MessageChannel;
import org.springframework.messaging.converter.MessageConversionException;
import org.springframework.util.Assert;
import org.springframework.util.ClassUtils;
import org.springframework.util.PatternMatchUtils;
import org.springframework.util.StringUtils;

/** The classes that a codec may instantiate. An untrusted class is never initialized. */
final class TrustedTypes {
    /** The value classes that both codecs support. */
    private static final String[] VALUE_PATTERNS = {
        "java.lang.String",
        "java.lang.Boolean",
        "java.lang.Character",
        "java.lang.Byte",
        "java.lang.Short",
        "java.lang.Integer",
        "java.lang.Long",
        "java.lang.Float",
        "java.lang.Double",
        "java.math.Big*",
        "java.time.*",
        "java.util.UUID",
        "java.util.Date",
        "java.util.Locale",
        "java.net.URI",
        "java.io.File",
        "java.util.concurrent.atomic.AtomicInteger",
        "java.util.concurrent.atomic.AtomicLong",
        "java.util.concurrent.atomic.AtomicBoolean",
        "java.util.Currency",
        "java.lang.Object"
    };

    /** The packages whose enums and exceptions are trusted. */
    private static final String[] PLATFORM_PATTERNS = {"java.*", "javax.net.*", "org.springframework.*"};

    private static final Pattern ARRAY_NAME = Pattern.compile("\\[+(?:[ZBCSIJFD]|L(.+);)");

    private final String[] patterns;
    private final ClassLoader classLoader;
    private final Set<String> declaredNames;
    private final Map<String, Class<?>> trustedClasses = new ConcurrentHashMap<>();

    /** A pattern is a class name in which {@code *} matches any text. */
    TrustedTypes(String... patterns) {
        for (String pattern : patterns) {
            Assert.isTrue(
                    !pattern.isBlank() && !pattern.startsWith("*"),
                    () -> "A trusted type must start with its package, as in com.example.*, but got '" + pattern + "'");
        }
        this.patterns = StringUtils.concatenateStringArrays(VALUE_PATTERNS, patterns);
        classLoader = ClassUtils.getDefaultClassLoader();
        declaredNames = Set.of();
    }

    private TrustedTypes(TrustedTypes base, Set<String> declaredNames) {
        patterns = base.patterns;
        classLoader = base.classLoader;
        this.declaredNames = declaredNames;
    }

    /** Returns the types that the fields of one trusted class may hold: the patterns, and {@code declaredNames}. */
    TrustedTypes withDeclaredTypes(Set<String> declaredNames) {
        return new TrustedTypes(this, declaredNames);
    }

    ClassLoader getClassLoader() {
        return classLoader;
    }

    boolean isTrusted(Class<?> type) {
        return findTrustedClass(type.getName()) != null;
    }

    /** Also true for the exceptions of the JDK and Spring. */
    boolean isTrustedOrPlatformException(Class<?> type) {
        return isTrusted(type) || findPlatformClass(type.getName(), Throwable.class) != null;
    }

    /** @throws UnstorableValueException if {@code type} is not trusted */
    void requireTrusted(Class<?> type) {
        if (isTrusted(type)) {
            return;
        }
        if (RoutingSlipRouteStrategy.class.isAssignableFrom(type) || MessageChannel.class.isAssignableFrom(type)) {
            throw new UnstorableValueException(type.getName()
                    + " is valid only in this JVM. Refer to a channel or a routing slip strategy by its bean name");
        }
        throw new UnstorableValueException(describeUntrusted(type.getName()));
    }

    /** @param name as {@link Class#getName} returns it */
    Class<?> loadClass(String name) {
        Class<?> type = findTrustedClass(name);
        if (type == null) {
            throw new MessageConversionException(
                    matchesName(name) ? name + " is not on the class path" : describeUntrusted(name));
        }
        return type;
    }

    Class<?> loadClassOrPlatformException(String name) {
        Class<?> type = trustedClasses.containsKey(name) ? null : findPlatformClass(name, Throwable.class);
        return type != null ? type : loadClass(name);
    }

    private static String describeUntrusted(String name) {
        return name + " is not a trusted type. Add it or its package to the trusted types of Penstock or its codec";
    }

    private Class<?> findTrustedClass(String name) {
        Class<?> type = trustedClasses.get(name);
        if (type == null) {
            type = matchesName(name) ? findClass(name) : findPlatformClass(name, Enum.class);
            if (type != null) {
                trustedClasses.put(name, type);
            }
        }
        return type;
    }

    private boolean matchesName(String name) {
        Matcher array = ARRAY_NAME.matcher(name);
        if (array.matches()) {
            String elementName = array.group(1);
            return elementName == null
                    || matchesName(elementName)
                    || findPlatformClass(elementName, Enum.class) != null;
        }
        return declaredNames.contains(name) || PatternMatchUtils.simpleMatch(patterns, name);
    }

    private Class<?> findPlatformClass(String name, Class<?> baseType) {
        Class<?> type = PatternMatchUtils.simpleMatch(PLATFORM_PATTERNS, name) ? findClass(name) : null;
        return type != null && baseType.isAssignableFrom(type) ? type : null;
    }

    private Class<?> findClass(String name) {
        try {
            return Class.forName(name, false, classLoader);
        } catch (ClassNotFoundException | NoClassDefFoundError _) {
            return null;
        }
    }
}
