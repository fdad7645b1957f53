package penstock.spring.harness;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;

/** A TCP proxy on loopback in front of the shared daemon, which drops connections on demand. */
public final class FaultProxy implements AutoCloseable {
    private final ServerSocket listener;
    private final Set<Socket> sockets = ConcurrentHashMap.newKeySet();
    private final AtomicReference<String> requestTrigger = new AtomicReference<>();
    private final AtomicReference<String> replyTrigger = new AtomicReference<>();
    private final AtomicInteger rejectedCount = new AtomicInteger();
    private boolean inOutage;

    public FaultProxy() {
        try {
            listener = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        Thread.ofVirtual().start(this::acceptConnections);
    }

    public String getUri() {
        return "redis://127.0.0.1:" + listener.getLocalPort();
    }

    /** Closes every connection, and each new one until {@link #endOutage}. */
    public synchronized void beginOutage() {
        inOutage = true;
        sockets.forEach(this::closeSocket);
    }

    public synchronized void endOutage() {
        inOutage = false;
    }

    /** Returns how many connections were closed on arrival. */
    public int getRejectedCount() {
        return rejectedCount.get();
    }

    /** Closes the connection of the next request that contains {@code text}, before the daemon receives it. */
    public void dropNextRequestContaining(String text) {
        requestTrigger.set(text);
    }

    /** Closes the connection of the next reply that contains {@code text}, before the client receives it. */
    public void dropNextReplyContaining(String text) {
        replyTrigger.set(text);
    }

    public boolean hasPendingDrop() {
        return requestTrigger.get() != null || replyTrigger.get() != null;
    }

    @Override
    public void close() {
        beginOutage();
        try {
            listener.close();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private void acceptConnections() {
        try {
            while (true) {
                connect(listener.accept());
            }
        } catch (IOException _) {
            // The listener was closed.
        }
    }

    private synchronized void connect(Socket client) throws IOException {
        if (inOutage) {
            rejectedCount.incrementAndGet();
            client.close();
            return;
        }
        Socket daemon =
                new Socket(InetAddress.getLoopbackAddress(), Daemon.getShared().getPort());
        for (Socket socket : List.of(client, daemon)) {
            socket.setTcpNoDelay(true);
            sockets.add(socket);
        }
        Thread.ofVirtual().start(() -> forward(client, daemon, requestTrigger));
        Thread.ofVirtual().start(() -> forward(daemon, client, replyTrigger));
    }

    private void forward(Socket source, Socket target, AtomicReference<String> trigger) {
        byte[] buffer = new byte[1 << 16];
        try {
            InputStream input = source.getInputStream();
            for (int length = input.read(buffer); length >= 0; length = input.read(buffer)) {
                String text = trigger.get();
                if (text != null
                        && new String(buffer, 0, length, UTF_8).contains(text)
                        && trigger.compareAndSet(text, null)) {
                    break;
                }
                target.getOutputStream().write(buffer, 0, length);
            }
        } catch (IOException _) {
            // The other direction has closed the sockets.
        }
        closeSocket(source);
        closeSocket(target);
    }

    private void closeSocket(Socket socket) {
        sockets.remove(socket);
        try {
            socket.close();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
