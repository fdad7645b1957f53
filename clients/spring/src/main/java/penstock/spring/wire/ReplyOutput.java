package penstock.spring.wire;

import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.output.CommandOutput;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.Deque;

/** Builds a {@link Reply} from the events of Lettuce's parser. An error at any depth fails the command. */
final class ReplyOutput extends CommandOutput<byte[], byte[], Reply> {
    private final Deque<IncompleteArray> incompleteArrays = new ArrayDeque<>(4);

    ReplyOutput() {
        super(ByteArrayCodec.INSTANCE, Reply.NULL);
    }

    @Override
    public void set(ByteBuffer bytes) {
        appendReply(bytes == null ? Reply.NULL : new Reply(codec.decodeValue(bytes)));
    }

    @Override
    public void set(long integer) {
        appendReply(new Reply(integer));
    }

    @Override
    public void setError(ByteBuffer error) {
        super.setError(error);
        appendReply(Reply.NULL);
    }

    @Override
    public void multi(int count) {
        if (count < 0) {
            appendReply(Reply.NULL);
            return;
        }
        Reply[] items = new Reply[count];
        appendReply(new Reply(items));
        if (count > 0) {
            incompleteArrays.push(new IncompleteArray(items));
        }
    }

    private void appendReply(Reply reply) {
        IncompleteArray parent = incompleteArrays.peek();
        if (parent == null) {
            output = reply;
            return;
        }
        parent.items[parent.itemCount++] = reply;
        if (parent.itemCount == parent.items.length) {
            incompleteArrays.pop();
        }
    }

    private static final class IncompleteArray {
        final Reply[] items;
        int itemCount;

        IncompleteArray(Reply[] items) {
            this.items = items;
        }
    }
}
