package penstock.spring.benchmark;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.Map;
import org.springframework.integration.store.MessageGroupStore;
import org.springframework.messaging.PollableChannel;
import org.springframework.transaction.support.TransactionOperations;

/** A server on loopback that syncs every write before it replies, and the Spring stores that run on it. */
interface Backend extends AutoCloseable {
    String getName();

    MessageGroupStore createGroupStore(String region, boolean lazy);

    /** Returns one queue of each kind, by the name of the kind. */
    Map<String, PollableChannel> createQueues(String name);

    /** Wraps each message's handling, where that makes the store faster. */
    default TransactionOperations getTransactionOperations() {
        return TransactionOperations.withoutTransaction();
    }

    @Override
    void close();

    /** Leaves a connection in TIME_WAIT on a free port, so that the kernel does not reassign it meanwhile. */
    static int reservePort() throws IOException {
        try (ServerSocket listener = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
                Socket client = new Socket(listener.getInetAddress(), listener.getLocalPort())) {
            listener.accept().close();
            return client.getPort();
        }
    }
}
