package penstock.spring.codec;

import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.List;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;

/**
 * The instance fields of a class and its superclasses.
 *
 * @param accessible the fields that reflection can read and write, transient ones included, superclass first
 * @param closedBaseClass the first class in the hierarchy that reflection cannot access: a JDK class, as a rule
 * @param overridesEquals whether any class in the hierarchy overrides {@link Object#equals}
 */
record ClassFields(List<Field> accessible, Class<?> closedBaseClass, boolean overridesEquals) {
    private static final ClassValue<ClassFields> CACHE = new ClassValue<>() {
        @Override
        protected ClassFields computeValue(Class<?> type) {
            return introspect(type);
        }
    };

    static ClassFields of(Class<?> type) {
        return CACHE.get(type);
    }

    static boolean isJdkClass(Class<?> type) {
        return type.getClassLoader() == null || type.getClassLoader() == ClassLoader.getPlatformClassLoader();
    }

    static Object getValue(Field field, Object instance) {
        return ReflectionUtils.getField(field, instance);
    }

    /** Returns true if {@code accessible} is the complete state of an instance. */
    boolean isComplete() {
        return closedBaseClass == Object.class || closedBaseClass == Record.class;
    }

    private static ClassFields introspect(Class<?> type) {
        List<Field> fields = new ArrayList<>();
        Class<?> current = type;
        for (; current != null && isOpen(current); current = current.getSuperclass()) {
            List<Field> declaredFields = new ArrayList<>();
            for (Field field : current.getDeclaredFields()) {
                if (!Modifier.isStatic(field.getModifiers())) {
                    field.setAccessible(true);
                    declaredFields.add(field);
                }
            }
            fields.addAll(0, declaredFields);
        }
        boolean overridesEquals = !type.isInterface()
                && ClassUtils.getMethod(type, "equals", Object.class).getDeclaringClass() != Object.class;
        return new ClassFields(List.copyOf(fields), current, overridesEquals);
    }

    /** A JDK class counts as closed even under {@code --add-opens}, so that the format does not depend on JVM flags. */
    private static boolean isOpen(Class<?> type) {
        return !isJdkClass(type) && type.getModule().isOpen(type.getPackageName(), ClassFields.class.getModule());
    }
}
