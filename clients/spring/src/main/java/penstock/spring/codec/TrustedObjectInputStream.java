package penstock.spring.codec;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.ObjectInputFilter;
import java.io.ObjectInputStream;
import java.io.ObjectStreamClass;
import org.springframework.messaging.converter.MessageConversionException;

/** Deserializes trusted classes only, within limits on the depth and on the length of arrays. */
final class TrustedObjectInputStream extends ObjectInputStream {
    private static final int MAX_DEPTH = 200;

    private final TrustedTypes trustedTypes;

    private TrustedObjectInputStream(byte[] bytes, TrustedTypes trustedTypes) throws IOException {
        super(new ByteArrayInputStream(bytes));
        this.trustedTypes = trustedTypes;
        enableResolveObject(true);
        // An array has at least one byte per element. A hash table allocates a multiple of its size, or 16.
        setObjectInputFilter(ObjectInputFilter.Config.createFilter(
                "maxdepth=" + MAX_DEPTH + ";maxarray=" + (8L * bytes.length + 16)));
    }

    static Object deserialize(byte[] bytes, TrustedTypes trustedTypes) throws IOException, ClassNotFoundException {
        try (ObjectInputStream input = new TrustedObjectInputStream(bytes, trustedTypes)) {
            return input.readObject();
        }
    }

    @Override
    protected Class<?> resolveClass(ObjectStreamClass type) {
        return trustedTypes.loadClassOrPlatformException(type.getName());
    }

    @Override
    protected Class<?> resolveProxyClass(String[] interfaces) {
        throw new MessageConversionException("A proxy is not a trusted type");
    }

    @Override
    protected Object resolveObject(Object object) {
        return object instanceof SerializedText(String className, String text)
                ? TextFormat.parseValue(className, text, trustedTypes.getClassLoader())
                : object;
    }
}
