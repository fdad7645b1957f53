package penstock.spring.wire;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/** A RESP2 value: null, an integer, a string or an array. */
public final class Reply {
    static final Reply NULL = new Reply(null);

    private final Object value;

    Reply(Object value) {
        this.value = value;
    }

    public boolean isNull() {
        return value == null;
    }

    public long asLong() {
        return (Long) value;
    }

    /** A string's text, or null for null. */
    public String asString() {
        return isNull() ? null : new String((byte[]) value, UTF_8);
    }

    public List<Reply> asList() {
        return Arrays.asList((Reply[]) value);
    }

    public Reply get(int index) {
        return ((Reply[]) value)[index];
    }

    /** An array of names and values, as a map. */
    public Map<String, Reply> asMap() {
        return convertPairs(Function.identity());
    }

    /** An array of names and strings, as a map. */
    public Map<String, byte[]> asFields() {
        return convertPairs(reply -> (byte[]) reply.value);
    }

    private <V> Map<String, V> convertPairs(Function<Reply, V> converter) {
        Reply[] items = (Reply[]) value;
        Map<String, V> entries = new LinkedHashMap<>();
        for (int i = 0; i < items.length; i += 2) {
            entries.put(items[i].asString(), converter.apply(items[i + 1]));
        }
        return entries;
    }
}
