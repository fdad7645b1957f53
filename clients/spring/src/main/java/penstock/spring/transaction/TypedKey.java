package penstock.spring.transaction;

import org.springframework.dao.InvalidDataAccessResourceUsageException;
import penstock.spring.wire.Reply;

/** A key, and the reply of {@code TYPE} that a write to it requires. */
public record TypedKey(String name, String type) {
    public static TypedKey ofStream(String name) {
        return new TypedKey(name, "stream");
    }

    public static TypedKey ofMessageStore(String name) {
        return new TypedKey(name, "msgstore");
    }

    void verifyType(Reply reply) {
        String actualType = reply.asString();
        if (!actualType.equals(type) && !actualType.equals("none")) {
            throw new InvalidDataAccessResourceUsageException("WRONGTYPE The key '" + name + "' has the type "
                    + actualType + ", expected " + type + ". The transaction stored nothing");
        }
    }
}
