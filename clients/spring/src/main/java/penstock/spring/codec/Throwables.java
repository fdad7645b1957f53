package penstock.spring.codec;

import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.springframework.messaging.Message;
import org.springframework.util.Assert;
import org.springframework.util.ReflectionUtils;

/** Converts an exception to the properties of its JSON object, and back. */
final class Throwables {
    static final String CAUSE = "cause";
    static final String SUPPRESSED = "suppressed";

    /** Present if the exception is restored as its own class. */
    static final String FIELDS = "fields";

    /** Present instead of {@link #FIELDS} if the exception is restored as a {@link SurrogateException}. */
    static final String FAILED_MESSAGE = "failedMessage";

    private static final String CLASS = "class";
    private static final String MESSAGE = "message";
    private static final String STACK_TRACE = "stackTrace";
    private static final String SQL_STATE = "SQLState";
    private static final String VENDOR_CODE = "vendorCode";
    private static final String NEXT_EXCEPTION = "nextException";

    private Throwables() {}

    /** Returns the properties that hold no other exception or message. */
    static Map<String, Object> getBasicProperties(Throwable throwable) {
        Map<String, Object> properties = new LinkedHashMap<>();
        properties.put(CLASS, SurrogateException.getClassName(throwable));
        properties.put(MESSAGE, throwable.getMessage());
        properties.put(
                STACK_TRACE,
                Stream.of(throwable.getStackTrace())
                        .map(Throwables::formatFrame)
                        .toList());
        return properties;
    }

    /** Returns false if a JDK class other than {@link Throwable} and {@link SQLException} adds state to {@code type}. */
    static boolean isRestorable(Class<?> type) {
        Class<?> current = ClassFields.of(type).closedBaseClass();
        for (; current != Throwable.class && current != SQLException.class; current = current.getSuperclass()) {
            if (Stream.of(current.getDeclaredFields()).anyMatch(Throwables::isPersistent)) {
                return false;
            }
        }
        return type != SurrogateException.class;
    }

    /** Returns the state that the subclasses of {@link Throwable} add. */
    static Map<String, Object> getFieldValues(Throwable throwable) {
        Map<String, Object> values = new LinkedHashMap<>();
        if (throwable instanceof SQLException failure) {
            values.put(SQL_STATE, failure.getSQLState());
            values.put(VENDOR_CODE, failure.getErrorCode());
            values.put(NEXT_EXCEPTION, failure.getNextException());
        }
        getPersistentFields(throwable.getClass())
                .forEach(field -> values.put(field.getName(), ClassFields.getValue(field, throwable)));
        return values;
    }

    static Throwable createThrowable(Map<?, ?> properties, TrustedTypes trustedTypes) {
        String className = (String) properties.get(CLASS);
        String message = (String) properties.get(MESSAGE);
        Throwable cause = (Throwable) properties.get(CAUSE);
        Throwable throwable;
        if (properties.get(FIELDS) instanceof Map<?, ?> fieldValues) {
            throwable = instantiate(trustedTypes.loadClassOrPlatformException(className), message, fieldValues);
            if (cause != null) {
                throwable.initCause(cause);
            }
        } else {
            throwable = new SurrogateException(className, message, (Message<?>) properties.get(FAILED_MESSAGE), cause);
        }
        List<StackTraceElement> frames = new ArrayList<>();
        ((List<?>) properties.get(STACK_TRACE)).forEach(frame -> frames.add(parseFrame((List<?>) frame)));
        throwable.setStackTrace(frames.toArray(StackTraceElement[]::new));
        if (properties.get(SUPPRESSED) instanceof List<?> suppressed) {
            suppressed.forEach(item -> throwable.addSuppressed((Throwable) item));
        }
        return throwable;
    }

    private static Throwable instantiate(Class<?> type, String message, Map<?, ?> fieldValues) {
        Assert.isTrue(Throwable.class.isAssignableFrom(type), () -> type.getName() + " is not an exception");
        Throwable throwable;
        try {
            if (SQLException.class.isAssignableFrom(type)) {
                Constructor<?> base = SQLException.class.getConstructor(String.class, String.class, int.class);
                SQLException failure = (SQLException) bindConstructor(type, base)
                        .newInstance(message, fieldValues.get(SQL_STATE), fieldValues.get(VENDOR_CODE));
                failure.setNextException((SQLException) fieldValues.get(NEXT_EXCEPTION));
                throwable = failure;
            } else {
                Constructor<?> base = Throwable.class.getConstructor(String.class);
                throwable = (Throwable) bindConstructor(type, base).newInstance(message);
            }
        } catch (ReflectiveOperationException e) {
            throw new IllegalArgumentException("Cannot instantiate " + type.getName(), e);
        }
        getPersistentFields(type)
                .filter(field -> fieldValues.containsKey(field.getName()))
                .forEach(field -> ReflectionUtils.setField(field, throwable, fieldValues.get(field.getName())));
        return throwable;
    }

    /**
     * Returns a constructor that allocates {@code type} and runs only {@code baseConstructor}, as Java serialization does.
     * The module jdk.unsupported exports the factory for this purpose, but javac warns about any direct reference to it.
     */
    private static Constructor<?> bindConstructor(Class<?> type, Constructor<?> baseConstructor)
            throws ReflectiveOperationException {
        Class<?> factoryClass = Class.forName("sun.reflect.ReflectionFactory");
        Object factory = factoryClass.getMethod("getReflectionFactory").invoke(null);
        return (Constructor<?>) factoryClass
                .getMethod("newConstructorForSerialization", Class.class, Constructor.class)
                .invoke(factory, type, baseConstructor);
    }

    private static Stream<Field> getPersistentFields(Class<?> type) {
        return ClassFields.of(type).accessible().stream().filter(Throwables::isPersistent);
    }

    private static boolean isPersistent(Field field) {
        return (field.getModifiers() & (Modifier.STATIC | Modifier.TRANSIENT)) == 0;
    }

    private static List<Object> formatFrame(StackTraceElement frame) {
        return Arrays.asList(
                frame.getClassLoaderName(),
                frame.getModuleName(),
                frame.getModuleVersion(),
                frame.getClassName(),
                frame.getMethodName(),
                frame.getFileName(),
                frame.getLineNumber());
    }

    private static StackTraceElement parseFrame(List<?> frame) {
        return new StackTraceElement(
                (String) frame.get(0),
                (String) frame.get(1),
                (String) frame.get(2),
                (String) frame.get(3),
                (String) frame.get(4),
                (String) frame.get(5),
                (Integer) frame.get(6));
    }
}
