package penstock.spring.codec;

import java.io.Serializable;

/** The serial form of a value that has a {@link TextFormat}. {@link TrustedObjectInputStream} resolves it. */
record SerializedText(String className, String text) implements Serializable {
    /** Returns the serial form of {@code value}, or {@code value} itself if it has no text format. */
    static Object replaceValue(Object value) {
        TextFormat format = value == null ? null : TextFormat.findFormat(value);
        return format == null ? value : new SerializedText(format.className(), format.formatValue(value));
    }
}
