package penstock.spring.codec;

import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;

/**
 * The type tree, which accompanies a plain JSON value and has the same shape. In memory it consists of strings, lists and
 * maps. It is a stored format: a tag is never removed or changed.
 *
 * <pre>
 * null                                as in JSON: String, Boolean, Integer, Double, and lists and maps of those
 * "com.example.Order"                 a trusted class, which Jackson converts
 * [type, ...]                         a list
 * {"map": {key: type}}                a map whose keys are strings
 * {"set": [type, ...]}                a set, written as an array
 * {"pairs": [[type, type], ...]}      any other map, written as an array of pairs
 * {"container": [class, type, enum]}  a collection or map of a specific class; enum is for EnumSet and EnumMap
 * {"array": [class, type]}            an array, written as a list
 * {"object": [class, {name: type}]}   a trusted class, written field by field
 * {"enum": class}                     an enum constant, written by name
 * {"text": class}                     a class with a {@link TextFormat}
 * {"optional": type}                  an Optional, written as its value or null
 * {"throwable": type}                 an exception, written as a map: see {@link Throwables}
 * {"message": {part: type}}           a message, with the optional properties kind and absent
 * {"delayed": type}                   the delayer's wrapper, written as a map of requestDate and original
 * {"history": null}                   the message history, written as an array of maps
 * {"mime": null}                      a MimeType, written as a string
 * </pre>
 */
final class JsonTypes {
    static final String MAP = "map";
    static final String SET = "set";
    static final String PAIRS = "pairs";
    static final String CONTAINER = "container";
    static final String ARRAY = "array";
    static final String OBJECT = "object";
    static final String ENUM = "enum";
    static final String TEXT = "text";
    static final String OPTIONAL = "optional";
    static final String THROWABLE = "throwable";
    static final String MESSAGE = "message";
    static final String DELAYED = "delayed";
    static final String HISTORY = "history";
    static final String MIME = "mime";

    /** The parts of a message. {@link MessageKind} names a third. */
    static final String HEADERS = "headers";

    static final String PAYLOAD = "payload";

    /** In a message's type: its {@link MessageKind}, unless that is generic. */
    static final String KIND = "kind";

    /** In a message's type: which of {@code id} and {@code timestamp} it lacks. The reader generates others that are missing. */
    static final String ABSENT = "absent";

    private JsonTypes() {}

    static Object createTag(String tag, Object argument) {
        return Collections.singletonMap(tag, argument);
    }

    static Object createClassTag(String tag, Class<?> type, Object contentType) {
        return createTag(tag, Arrays.asList(type.getName(), contentType));
    }

    static void putType(Map<String, Object> types, String name, Object type) {
        if (type != null) {
            types.put(name, type);
        }
    }

    static Object getPropertyType(Object types, String name) {
        return types instanceof Map<?, ?> map ? map.get(name) : null;
    }

    static Object getElementType(Object types, int index) {
        return types instanceof List<?> list && index < list.size() ? list.get(index) : null;
    }
}
