package penstock.spring.codec;

import java.lang.reflect.Modifier;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.EnumMap;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.Hashtable;
import java.util.IdentityHashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;
import java.util.PriorityQueue;
import java.util.Properties;
import java.util.Queue;
import java.util.Set;
import java.util.SortedMap;
import java.util.SortedSet;
import java.util.Stack;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.Vector;
import java.util.WeakHashMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CopyOnWriteArraySet;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.springframework.beans.BeanUtils;
import org.springframework.messaging.MessageHeaders;
import org.springframework.util.Assert;
import org.springframework.util.LinkedCaseInsensitiveMap;
import org.springframework.util.LinkedMultiValueMap;
import org.springframework.util.MultiValueMap;

/**
 * Maps a collection or a map to the class that it is decoded as.
 *
 * <p>The default classes are {@link ArrayList}, {@link LinkedHashSet} and {@link LinkedHashMap}. They also replace
 * implementations that only their interface identifies, such as the result of {@link List#of}.
 */
final class Containers {
    private static final Map<String, Class<?>> BUILT_IN_CLASSES = Stream.<Class<?>>of(
                    LinkedList.class,
                    ArrayDeque.class,
                    PriorityQueue.class,
                    Vector.class,
                    Stack.class,
                    TreeSet.class,
                    TreeMap.class,
                    EnumSet.class,
                    EnumMap.class,
                    Hashtable.class,
                    Properties.class,
                    ConcurrentHashMap.class,
                    ConcurrentSkipListMap.class,
                    ConcurrentSkipListSet.class,
                    ConcurrentLinkedQueue.class,
                    ConcurrentLinkedDeque.class,
                    CopyOnWriteArrayList.class,
                    CopyOnWriteArraySet.class,
                    LinkedMultiValueMap.class,
                    LinkedCaseInsensitiveMap.class,
                    MessageHeaders.class)
            .collect(Collectors.toUnmodifiableMap(Class::getName, Function.identity()));

    private Containers() {}

    static String[] getBuiltInClassNames() {
        return BUILT_IN_CLASSES.keySet().toArray(String[]::new);
    }

    static boolean isBuiltIn(Class<?> type) {
        return BUILT_IN_CLASSES.containsKey(type.getName());
    }

    /** Returns the class that {@code container} must be decoded as, or null for the default class. */
    static Class<?> findRequiredClass(Object container, TrustedTypes trustedTypes) {
        Class<?> type = container.getClass();
        if (type == ArrayList.class || type == HashMap.class || type == LinkedHashMap.class) {
            return null;
        }
        if (isBuiltIn(type)
                || (!ClassFields.isJdkClass(type)
                        && !type.isAnonymousClass()
                        && (trustedTypes.isTrusted(type) || extendsConcreteContainer(type)))) {
            return type;
        }
        return switch (container) {
            case EnumSet<?> _ -> EnumSet.class;
            case SortedSet<?> _ -> TreeSet.class;
            case SortedMap<?, ?> _ -> TreeMap.class;
            case MultiValueMap<?, ?> _ -> LinkedMultiValueMap.class;
            case MessageHeaders _ -> MessageHeaders.class;
            case Queue<?> _, IdentityHashMap<?, ?> _, WeakHashMap<?, ?> _ -> type;
            default -> null;
        };
    }

    /** Such a subclass exists to add state or behaviour, which the default class would lose. */
    private static boolean extendsConcreteContainer(Class<?> type) {
        Class<?> baseClass = ClassFields.of(type).closedBaseClass();
        return baseClass != Object.class && !Modifier.isAbstract(baseClass.getModifiers());
    }

    /** Returns the comparator of a sorted container, or null. */
    static Comparator<?> getComparator(Object container) {
        return switch (container) {
            case SortedSet<?> set -> set.comparator();
            case SortedMap<?, ?> map -> map.comparator();
            case PriorityQueue<?> queue -> queue.comparator();
            default -> null;
        };
    }

    /** Returns the element type of an {@link EnumSet} or the key type of an {@link EnumMap}, or null. */
    static Class<?> findEnumClass(Object container) {
        Set<? extends Enum<?>> constants = switch (container) {
            case EnumSet<?> set -> set.isEmpty() ? EnumSet.complementOf(set) : set;
            case EnumMap<?, ?> map -> map.keySet();
            default -> null;
        };
        if (constants != null && constants.isEmpty()) {
            throw new UnstorableValueException("the enum class of an empty EnumMap or EnumSet is not accessible");
        }
        return constants == null ? null : constants.iterator().next().getDeclaringClass();
    }

    /**
     * @param enumClass the result of {@link #findEnumClass}
     * @param contents a collection or a map of a default class
     */
    @SuppressWarnings({"unchecked", "rawtypes"})
    static Object createContainer(String className, Class enumClass, Object contents, TrustedTypes trustedTypes) {
        Class<?> builtInClass = BUILT_IN_CLASSES.get(className);
        Class<?> type = builtInClass != null ? builtInClass : trustedTypes.loadClass(className);
        Assert.isTrue(
                (contents instanceof Map ? Map.class : Collection.class).isAssignableFrom(type),
                () -> className + " does not match its JSON value");
        if (type == MessageHeaders.class) {
            return ExactHeaders.copyOf((Map) contents);
        }
        Object container;
        if (type == EnumSet.class) {
            container = EnumSet.noneOf(enumClass);
        } else if (type == EnumMap.class) {
            container = new EnumMap(enumClass);
        } else {
            container = BeanUtils.instantiateClass(type);
        }
        if (container instanceof Map map) {
            map.putAll((Map) contents);
        } else {
            ((Collection) container).addAll((Collection) contents);
        }
        return container;
    }
}
