package penstock.spring.codec;

import java.io.InvalidClassException;
import java.io.NotSerializableException;
import java.lang.reflect.Modifier;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;

/** Finds the path of an object within a message, for serializers whose errors name only a class. */
final class ObjectPaths {
    private ObjectPaths() {}

    /** Adds to {@code failure} the path of the first instance of the class that {@code cause} names, if it names one. */
    static UnstorableValueException locateFailure(UnstorableValueException failure, Object root, Exception cause) {
        String className = switch (cause) {
            case NotSerializableException e -> e.getMessage();
            case InvalidClassException e -> e.classname;
            default -> null;
        };
        return locateObject(failure, root, value -> value.getClass().getName().equals(className));
    }

    /** Adds to {@code failure} the path of the first object under {@code root} that matches {@code isTarget}. */
    static UnstorableValueException locateObject(
            UnstorableValueException failure, Object root, Predicate<Object> isTarget) {
        String path = findPath(root, isTarget, Collections.newSetFromMap(new IdentityHashMap<>()));
        return path == null ? failure : failure.prependPath(path);
    }

    private static String findPath(Object value, Predicate<Object> isTarget, Set<Object> visited) {
        if (value == null || !visited.add(value)) {
            return null;
        }
        if (isTarget.test(value)) {
            return "";
        }
        for (Map.Entry<String, Object> child : getChildren(value).entrySet()) {
            String path = findPath(child.getValue(), isTarget, visited);
            if (path != null) {
                return child.getKey() + path;
            }
        }
        return null;
    }

    /** Returns the objects that {@code value} refers to, by path segment. */
    private static Map<String, Object> getChildren(Object value) {
        Map<String, Object> children = new LinkedHashMap<>();
        switch (value) {
            case Object[] array -> children.putAll(getChildren(Arrays.asList(array)));
            case Collection<?> elements ->
                elements.forEach(element -> children.put("[" + children.size() + "]", element));
            case Map<?, ?> map -> {
                map.forEach((key, element) -> children.put("[" + key + "]", element));
                children.put(".keys", map.keySet().toArray());
            }
            default ->
                ClassFields.of(value.getClass()).accessible().stream()
                        .filter(field -> !Modifier.isTransient(field.getModifiers()))
                        .forEach(field -> children.put("." + field.getName(), ClassFields.getValue(field, value)));
        }
        children.put(".comparator", Containers.getComparator(value));
        if (value instanceof Throwable throwable) {
            children.put(".cause", throwable.getCause());
        }
        return children;
    }
}
