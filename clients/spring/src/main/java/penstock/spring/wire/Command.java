package penstock.spring.wire;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.protocol.AsyncCommand;
import io.lettuce.core.protocol.CommandArgs;
import io.lettuce.core.protocol.ProtocolKeyword;
import java.util.Collection;
import java.util.Map;

/** A command and its arguments. A {@code byte[]} is sent verbatim, and any other value as its string in UTF-8. */
public final class Command {
    private final Keyword name;
    private final CommandArgs<byte[], byte[]> arguments = new CommandArgs<>(ByteArrayCodec.INSTANCE);

    public Command(String name, Object... values) {
        this.name = new Keyword(name);
        with(values);
    }

    public Command with(Object... values) {
        for (Object value : values) {
            arguments.add(
                    value instanceof byte[] bytes ? bytes : value.toString().getBytes(UTF_8));
        }
        return this;
    }

    public Command withFields(Map<String, byte[]> fields) {
        fields.forEach((field, value) -> with(field, value));
        return this;
    }

    /** Appends {@code IDS n id ...}. */
    public Command withIds(Collection<?> ids) {
        return with("IDS", ids.size()).with(ids.toArray());
    }

    AsyncCommand<byte[], byte[], Reply> toLettuceCommand() {
        return new AsyncCommand<>(new io.lettuce.core.protocol.Command<>(name, new ReplyOutput(), arguments));
    }

    private record Keyword(String text) implements ProtocolKeyword {
        @Override
        public byte[] getBytes() {
            return text.getBytes(UTF_8);
        }

        @Override
        public String toString() {
            return text;
        }
    }
}
