package penstock.spring.codec;

import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.net.URL;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Properties;
import java.util.SequencedCollection;
import java.util.SequencedMap;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReadWriteLock;
import org.springframework.core.ResolvableType;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageHeaders;
import org.springframework.messaging.support.ErrorMessage;

/**
 * Compares a value with its decoded copy, and throws {@link UnstorableValueException} at the first difference.
 *
 * <p>It compares classes and fields, since {@code equals} is often absent or covers only an identifier. An instance is used
 * for one comparison.
 */
final class RoundTripVerifier {
    private final HeaderFilter headerFilter;
    private final TrustedTypes trustedTypes;
    private final Rules rules;

    /** The pairs that are compared or in progress, which terminates cycles. */
    private final Map<Object, Object> visitedPairs = new IdentityHashMap<>(8);

    private boolean isInErrorMessage;

    /** What differs between codecs. The defaults describe Java serialization. */
    interface Rules {
        Rules DEFAULT = new Rules() {};

        /** Returns true if the application has excluded {@code field} of {@code type} from the stored form. */
        default boolean isExcluded(Class<?> type, Field field) {
            return Modifier.isTransient(field.getModifiers());
        }

        /** Returns true if {@code type} has a stored form of its own, which need not preserve its fields. */
        default boolean hasCustomFormat(Class<?> type) {
            return false;
        }

        /** Returns true if the codec preserves the state of JDK classes that can be compared in no way. */
        default boolean preservesClosedClasses() {
            return true;
        }
    }

    /** @param trustedTypes determines which collections must keep their class */
    RoundTripVerifier(HeaderFilter headerFilter, TrustedTypes trustedTypes, Rules rules, boolean isInErrorMessage) {
        this.headerFilter = headerFilter;
        this.trustedTypes = trustedTypes;
        this.rules = rules;
        this.isInErrorMessage = isInErrorMessage;
    }

    /** Returns true for the most common immutable classes, which have an exact {@code equals}. */
    static boolean isScalar(Object value) {
        return value == null
                || value instanceof String
                || value instanceof Integer
                || value instanceof Long
                || value instanceof UUID
                || value instanceof Boolean;
    }

    void verifyEqual(Object expected, Object actual) {
        if (expected == actual) {
            return;
        }
        if (actual == null || isScalar(expected)) {
            require(Objects.equals(expected, actual), expected, actual);
            return;
        }
        if (visitedPairs.put(expected, actual) == actual) {
            return;
        }
        switch (expected) {
            case Message<?> message -> verifyMessage(message, actual);
            case Throwable throwable -> verifyThrowable(throwable, actual);
            case Collection<?> _, Map<?, ?> _ -> verifyContainer(expected, actual);
            default -> verifyObject(expected, actual);
        }
    }

    private void verifyProperty(String name, Object expected, Object actual) {
        try {
            verifyEqual(expected, actual);
        } catch (UnstorableValueException e) {
            throw e.prependPath("." + name);
        }
    }

    private void verifyElement(Object indexOrKey, Object expected, Object actual) {
        try {
            verifyEqual(expected, actual);
        } catch (UnstorableValueException e) {
            throw e.prependPath("[" + indexOrKey + "]");
        }
    }

    private void verifyMessage(Message<?> expected, Object actual) {
        requireSameClass(expected, actual);
        boolean wasInErrorMessage = isInErrorMessage;
        isInErrorMessage |= expected instanceof ErrorMessage;
        verifyHeaders(expected.getHeaders(), ((Message<?>) actual).getHeaders());
        for (Field field : ClassFields.of(expected.getClass()).accessible()) {
            if (!Modifier.isTransient(field.getModifiers())
                    && ClassFields.getValue(field, expected) != expected.getHeaders()) {
                verifyField(field, expected, actual);
            }
        }
        verifyProperty("payload", expected.getPayload(), ((Message<?>) actual).getPayload());
        isInErrorMessage = wasInErrorMessage;
    }

    private void verifyHeaders(MessageHeaders expected, MessageHeaders actual) {
        try {
            expected.forEach((name, value) -> {
                if (actual.containsKey(name)) {
                    verifyElement(name, value, actual.get(name));
                } else if (!headerFilter.shouldOmit(name, value)) {
                    headerFilter.omitOrReject(name, describeDifference(value, null), isInErrorMessage);
                }
            });
            actual.forEach((name, value) -> verifyElement(name, expected.containsKey(name) ? value : null, value));
        } catch (UnstorableValueException e) {
            throw e.prependPath(".headers");
        }
    }

    private void verifyThrowable(Throwable expected, Object actual) {
        boolean wasInErrorMessage = isInErrorMessage;
        isInErrorMessage = true;
        if (actual instanceof SurrogateException surrogate) {
            verifyProperty(
                    Throwables.FAILED_MESSAGE,
                    SurrogateException.findFailedMessage(expected),
                    surrogate.getFailedMessage());
        } else {
            requireSameClass(expected, actual);
            Map<String, Object> actualValues = Throwables.getFieldValues((Throwable) actual);
            Throwables.getFieldValues(expected)
                    .forEach((name, value) -> verifyProperty(name, value, actualValues.get(name)));
        }
        Throwable copy = (Throwable) actual;
        verifyProperty("message", expected.getMessage(), copy.getMessage());
        // JSON omits a cause or a suppressed exception that closes a cycle.
        if (copy.getCause() != null) {
            verifyProperty(Throwables.CAUSE, expected.getCause(), copy.getCause());
        }
        if (copy.getSuppressed().length == expected.getSuppressed().length) {
            verifyProperty(Throwables.SUPPRESSED, expected.getSuppressed(), copy.getSuppressed());
        }
        isInErrorMessage = wasInErrorMessage;
    }

    private void verifyContainer(Object expected, Object actual) {
        Class<?> requiredClass = Containers.findRequiredClass(expected, trustedTypes);
        require(
                expected.getClass() == actual.getClass()
                        || ((requiredClass == null || requiredClass.isInstance(actual))
                                && (expected instanceof Map ? actual instanceof Map : actual instanceof Collection)
                                && (!(expected instanceof List) || actual instanceof List)
                                && expected instanceof Set == actual instanceof Set),
                expected,
                actual);
        verifyProperty("comparator", Containers.getComparator(expected), Containers.getComparator(actual));
        if (expected instanceof MessageHeaders headers) {
            verifyHeaders(headers, (MessageHeaders) actual);
        } else if (expected instanceof Map<?, ?> map) {
            verifyMap(map, (Map<?, ?>) actual);
        } else {
            Collection<?> elements = (Collection<?>) expected;
            boolean isOrdered = !(expected instanceof Set) || expected instanceof SequencedCollection;
            Iterator<?> copies = alignElements(elements, (Collection<?>) actual, isOrdered);
            int index = 0;
            for (Object element : elements) {
                verifyElement(index++, element, copies.next());
            }
        }
        // The fields that an application's subclass adds to a JDK collection.
        if (requiredClass == expected.getClass() && !Containers.isBuiltIn(requiredClass)) {

            verifyFields(expected, actual);
        }
    }

    private void verifyMap(Map<?, ?> expected, Map<?, ?> actual) {
        Iterator<?> actualKeys = alignElements(expected.keySet(), actual.keySet(), expected instanceof SequencedMap);
        expected.forEach((key, value) -> {
            Object actualKey = actualKeys.next();
            verifyElement(key, key, actualKey);
            verifyElement(key, value, actual.get(actualKey));
        });
        if (expected instanceof Properties properties && actual instanceof Properties copy) {
            verifyProperty("defaults", properties.stringPropertyNames(), copy.stringPropertyNames());
        }
    }

    /** Returns the elements of {@code actual} in the order of their counterparts in {@code expected}. */
    private static Iterator<?> alignElements(Collection<?> expected, Collection<?> actual, boolean isOrdered) {
        if (expected.size() != actual.size()) {
            throw new UnstorableValueException(expected.size() + " elements would be decoded as " + actual.size());
        }
        if (isOrdered || expected.size() < 2) {
            return actual.iterator();
        }
        Map<Object, Object> copies = HashMap.newHashMap(actual.size());
        actual.forEach(element -> copies.put(element, element));
        // Elements without equals can be paired only by position.
        return copies.keySet().containsAll(expected)
                ? expected.stream().map(copies::get).iterator()
                : actual.iterator();
    }

    private void verifyObject(Object expected, Object actual) {
        requireSameClass(expected, actual);
        Class<?> type = expected.getClass();
        if (type.isArray()) {
            verifyArray(expected, actual);
            return;
        }
        ClassFields fields = ClassFields.of(type);
        TextFormat textFormat = TextFormat.findFormat(expected);
        if (textFormat != null) {
            // A ResolvableType also compares how it was obtained.
            boolean usesEquals = fields.overridesEquals() && !(expected instanceof ResolvableType);
            require(
                    usesEquals
                            ? expected.equals(actual)
                            : textFormat.formatValue(expected).equals(textFormat.formatValue(actual)),
                    expected,
                    actual);
        } else if (fields.closedBaseClass() == type) {
            verifyClosedObject(expected, actual);
        } else if (fields.overridesEquals() && rules.hasCustomFormat(type)) {
            require(expected.equals(actual), expected, actual);
        } else {
            verifyFields(expected, actual);
            if (!fields.isComplete()) {
                verifyClosedObject(expected, actual);
            }
        }
    }

    private void verifyArray(Object expected, Object actual) {
        if (expected instanceof Object[] elements) {
            verifyEqual(Arrays.asList(elements), Arrays.asList((Object[]) actual));
        } else {
            require(Objects.deepEquals(expected, actual), expected, actual);
        }
    }

    /** Compares the state of a class whose fields are not accessible. */
    private void verifyClosedObject(Object expected, Object actual) {
        switch (expected) {
            case Optional<?> optional -> verifyEqual(optional.orElse(null), ((Optional<?>) actual).orElse(null));
            case AtomicReference<?> reference -> verifyEqual(reference.get(), ((AtomicReference<?>) actual).get());
            // Atomic numbers and StringBuilder have no equals, and URL's resolves the host name.
            case Number _, AtomicBoolean _, CharSequence _, URL _ ->
                require(expected.toString().equals(actual.toString()), expected, actual);
            case Lock _, ReadWriteLock _ -> {}
            default -> {
                if (ClassFields.of(expected.getClass()).overridesEquals()) {
                    require(expected.equals(actual), expected, actual);
                } else if (expected.getClass() != Object.class && !rules.preservesClosedClasses()) {
                    throw new UnstorableValueException(
                            expected.getClass().getName() + " has inaccessible state and no equals method");
                }
            }
        }
    }

    private void verifyFields(Object expected, Object actual) {
        ClassFields fields = ClassFields.of(expected.getClass());
        List<Field> excludedFields = new ArrayList<>();
        for (Field field : fields.accessible()) {
            if (rules.isExcluded(expected.getClass(), field)) {
                excludedFields.add(field);
            } else {
                verifyField(field, expected, actual);
            }
        }
        // An excluded field may be lost only if the class's own equals does not depend on it.
        if (!excludedFields.isEmpty() && fields.overridesEquals() && !expected.equals(actual)) {
            excludedFields.forEach(field -> verifyField(field, expected, actual));
        }
    }

    private void verifyField(Field field, Object expected, Object actual) {
        verifyProperty(field.getName(), ClassFields.getValue(field, expected), ClassFields.getValue(field, actual));
    }

    private static void requireSameClass(Object expected, Object actual) {
        require(expected.getClass() == actual.getClass(), expected, actual);
    }

    private static void require(boolean isEqual, Object expected, Object actual) {
        if (!isEqual) {
            throw describeDifference(expected, actual);
        }
    }

    /** Names the classes only: the values may be confidential. */
    private static UnstorableValueException describeDifference(Object expected, Object actual) {
        String expectedType = expected == null ? "null" : expected.getClass().getTypeName();
        String actualType = actual == null ? "null" : actual.getClass().getTypeName();
        return new UnstorableValueException(expectedType + " would be decoded "
                + (expectedType.equals(actualType) ? "with a different value" : "as " + actualType));
    }
}
