package penstock.spring.codec;

/**
 * A JSON document and its {@link JsonTypes type tree}. {@link JsonWriter} embeds it verbatim in an enclosing document.
 *
 * @param json in UTF-8
 */
record EncodedValue(byte[] json, Object type) {}
