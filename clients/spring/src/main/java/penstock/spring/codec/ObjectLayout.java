package penstock.spring.codec;

import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.annotation.JsonProperty;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.lang.reflect.RecordComponent;
import java.lang.reflect.Type;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.springframework.beans.BeanUtils;
import org.springframework.core.ResolvableType;
import org.springframework.objenesis.SpringObjenesis;
import org.springframework.util.Assert;
import org.springframework.util.ReflectionUtils;
import org.springframework.util.StringUtils;
import tools.jackson.databind.AnnotationIntrospector;
import tools.jackson.databind.JavaType;
import tools.jackson.databind.SerializationConfig;
import tools.jackson.databind.ValueSerializer;
import tools.jackson.databind.introspect.AnnotatedClass;
import tools.jackson.databind.introspect.AnnotatedMember;
import tools.jackson.databind.introspect.ClassIntrospector;
import tools.jackson.databind.json.JsonMapper;
import tools.jackson.databind.ser.bean.BeanSerializerBase;
import tools.jackson.databind.ser.impl.UnknownSerializer;

/** Reads and writes an application class field by field, with the property names and exclusions of a Jackson mapper. */
final class ObjectLayout {
    private static final SpringObjenesis OBJENESIS = new SpringObjenesis();

    private final Class<?> type;
    private final Map<String, Field> fieldsByProperty = new LinkedHashMap<>();
    private final Set<String> ignoredFieldNames = new HashSet<>();
    private final boolean hasCustomSerializer;
    private final TrustedTypes fieldTypes;
    private boolean hasCustomPropertySerializer;

    ObjectLayout(Class<?> type, JsonMapper mapper, TrustedTypes trustedTypes) {
        this.type = type;
        JavaType javaType = mapper.constructType(type);
        ValueSerializer<?> serializer = mapper._serializationContext().findValueSerializer(javaType);
        hasCustomSerializer = !(serializer instanceof BeanSerializerBase || serializer instanceof UnknownSerializer);

        SerializationConfig config = mapper.serializationConfig();
        ClassIntrospector introspector = config.classIntrospectorInstance();
        AnnotatedClass annotatedClass = introspector.introspectClassAnnotations(javaType);
        annotatedClass.fields().forEach(field -> readAnnotations(config, field));
        annotatedClass.memberMethods().forEach(method -> readAnnotations(config, method));
        Map<String, String> propertyNames = new HashMap<>();
        introspector
                .introspectForSerialization(javaType, annotatedClass)
                .findProperties()
                .forEach(property -> propertyNames.put(property.getInternalName(), property.getName()));
        JsonIgnoreProperties.Value ignorals = config.getDefaultPropertyIgnorals(type, annotatedClass);

        Set<Class<?>> declaredClasses = new HashSet<>();
        for (Field field : ClassFields.of(type).accessible()) {
            String property = propertyNames.getOrDefault(field.getName(), field.getName());
            if (ignorals != null && ignorals.findIgnoredForSerialization().contains(property)) {
                ignoredFieldNames.add(field.getName());
            }
            if (!isExcluded(field)) {
                // A field may hide a field of a superclass.
                boolean isHiding = fieldsByProperty.containsKey(property);
                fieldsByProperty.put(isHiding ? field.getDeclaringClass().getName() + "." + property : property, field);
                collectClasses(ResolvableType.forField(field, type), declaredClasses, new HashSet<>());
            }
        }
        fieldTypes = trustedTypes.withDeclaredTypes(
                Set.copyOf(declaredClasses.stream().map(Class::getName).toList()));
    }

    /** Returns true for a transient field, and for one that the mapper is configured to ignore. */
    boolean isExcluded(Field field) {
        return Modifier.isTransient(field.getModifiers()) || ignoredFieldNames.contains(field.getName());
    }

    /** Returns true if the mapper converts the class by other means than its properties. */
    boolean hasCustomSerializer() {
        return hasCustomSerializer;
    }

    /** A custom serializer may mask or encrypt a value, so it is never bypassed. */
    boolean supportsFieldAccess() {
        return !hasCustomSerializer
                && !hasCustomPropertySerializer
                && ClassFields.of(type).isComplete()
                && !type.isHidden();
    }

    /** Returns the trusted types, plus the classes that the fields declare and their permitted subclasses. */
    TrustedTypes getFieldTypes() {
        return fieldTypes;
    }

    boolean hasProperty(String name) {
        return fieldsByProperty.containsKey(name);
    }

    Map<String, Object> getPropertyValues(Object instance) {
        Map<String, Object> values = new LinkedHashMap<>();
        fieldsByProperty.forEach((property, field) -> values.put(property, ClassFields.getValue(field, instance)));
        return values;
    }

    /** Ignores unknown properties and leaves missing ones at their defaults, so that a class can evolve. */
    Object createInstance(Map<String, Object> propertyValues) {
        Assert.isTrue(supportsFieldAccess(), () -> type.getName() + " cannot be read field by field");
        Map<Field, Object> fieldValues = new HashMap<>();
        fieldsByProperty.forEach((property, field) -> {
            if (propertyValues.containsKey(property)) {
                fieldValues.put(field, propertyValues.get(property));
            }
        });
        if (type.isRecord()) {
            return createRecord(fieldValues);
        }
        // A no-argument constructor initializes the transient fields.
        Object instance = Stream.of(type.getDeclaredConstructors()).anyMatch(it -> it.getParameterCount() == 0)
                ? BeanUtils.instantiateClass(type)
                : OBJENESIS.newInstance(type);
        fieldValues.forEach((field, value) -> ReflectionUtils.setField(field, instance, value));
        return instance;
    }

    private Object createRecord(Map<Field, Object> fieldValues) {
        RecordComponent[] components = type.getRecordComponents();
        Class<?>[] parameterTypes = new Class<?>[components.length];
        Object[] arguments = new Object[components.length];
        for (int i = 0; i < components.length; i++) {
            parameterTypes[i] = components[i].getType();
            arguments[i] = fieldValues.get(ReflectionUtils.findField(type, components[i].getName()));
        }
        try {
            // BeanUtils passes the default value for a primitive parameter whose argument is null.
            return BeanUtils.instantiateClass(type.getDeclaredConstructor(parameterTypes), arguments);
        } catch (NoSuchMethodException e) {
            throw new IllegalStateException(type.getName() + " has no canonical constructor", e);
        }
    }

    private void readAnnotations(SerializationConfig config, AnnotatedMember member) {
        AnnotationIntrospector annotations = config.getAnnotationIntrospector();
        if (annotations.hasIgnoreMarker(config, member)
                || annotations.findPropertyAccess(config, member) == JsonProperty.Access.WRITE_ONLY) {
            ignoredFieldNames.add(member.getName());
            if (!(member.getMember() instanceof Field)) {
                ignoredFieldNames.add(
                        StringUtils.uncapitalize(member.getName().replaceFirst("^(get|set|is)(?=\\p{Lu})", "")));
            }
        }
        hasCustomPropertySerializer |= annotations.findSerializer(config, member) != null
                || annotations.findContentSerializer(config, member) != null
                || annotations.findSerializationConverter(config, member) != null;
    }

    private static void collectClasses(ResolvableType type, Set<Class<?>> classes, Set<Type> visited) {
        Class<?> rawClass = type.resolve();
        if (rawClass == null || !visited.add(type.getType())) {
            return;
        }
        classes.add(rawClass);
        if (type.isArray()) {
            collectClasses(type.getComponentType(), classes, visited);
        }
        for (ResolvableType argument : type.getGenerics()) {
            collectClasses(argument, classes, visited);
        }
        if (rawClass.isSealed() && !ClassFields.isJdkClass(rawClass)) {
            for (Class<?> subclass : rawClass.getPermittedSubclasses()) {
                collectClasses(ResolvableType.forClass(subclass), classes, visited);
            }
        }
    }
}
