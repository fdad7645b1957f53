package penstock.spring.transaction;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.List;
import java.util.function.Consumer;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.dao.OptimisticLockingFailureException;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DataSourceTransactionManager;
import org.springframework.jdbc.datasource.embedded.EmbeddedDatabase;
import org.springframework.jdbc.datasource.embedded.EmbeddedDatabaseBuilder;
import org.springframework.jdbc.datasource.embedded.EmbeddedDatabaseType;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionTemplate;
import penstock.spring.channel.PenstockChannel;
import penstock.spring.harness.FaultTestBase;
import penstock.spring.store.PenstockMessageStore;
import penstock.spring.wire.UnreachableException;

/** Penstock's writes in the transaction of a database. */
class JdbcTransactionTest extends FaultTestBase {
    private final EmbeddedDatabase database = new EmbeddedDatabaseBuilder()
            .setType(EmbeddedDatabaseType.H2)
            .generateUniqueName(true)
            .build();
    private final JdbcTemplate jdbc = new JdbcTemplate(database);
    private final DataSourceTransactionManager manager = new DataSourceTransactionManager(database);
    private final TransactionTemplate outer = new TransactionTemplate(manager);
    private final TransactionTemplate nested = new TransactionTemplate(manager);
    private final PenstockChannel channel = proxied.channel(name, FAST_RETRIES);
    private final PenstockMessageStore store = proxied.messageStore(name);

    JdbcTransactionTest() {
        nested.setPropagationBehavior(TransactionDefinition.PROPAGATION_NESTED);
        jdbc.execute("create table orders (id int)");
    }

    @AfterEach
    void closeDatabase() {
        database.shutdown();
    }

    private void insertRowAndSend(Runnable lastStep) {
        outer.executeWithoutResult(_ -> {
            jdbc.update("insert into orders values (1)");
            channel.send(createMessage("order"));
            lastStep.run();
        });
    }

    /** Runs {@code fault} after Penstock has prepared, just before the database commits. */
    private void insertRowAndSendWithLateFault(Runnable fault) {
        insertRowAndSend(
                () -> TransactionSynchronizationManager.registerSynchronization(new TransactionSynchronization() {
                    @Override
                    public void beforeCompletion() {
                        fault.run();
                    }
                }));
    }

    private void assertStored(int expectedCount) {
        assertThat(jdbc.queryForObject("select count(*) from orders", Integer.class))
                .as("rows")
                .isEqualTo(expectedCount);
        assertThat(channel.getQueueSize()).as("messages").isEqualTo(expectedCount);
    }

    private static void rollBack(TransactionTemplate template, Runnable work) {
        template.executeWithoutResult(status -> {
            work.run();
            status.setRollbackOnly();
        });
    }

    @Test
    void anUnreachableDaemonRollsBackTheRow() {
        assertThatThrownBy(() -> insertRowAndSend(proxy::beginOutage)).isInstanceOf(UnreachableException.class);
        proxy.endOutage();
        assertStored(0);
    }

    @Test
    void anOutageBetweenTheTwoCommitsOnlyDelaysTheSend() {
        insertRowAndSendWithLateFault(proxy::beginOutage);
        awaitFailedReconnects();
        proxy.endOutage();
        assertThat(receivePayload(penstock.channel(name))).isEqualTo("order");
    }

    @Test
    void aCommitWhoseReplyIsLostIsNotRepeated() {
        insertRowAndSendWithLateFault(() -> proxy.dropNextReplyContaining("version"));
        assertStored(1);
        assertThat(proxy.hasPendingDrop()).isFalse();
    }

    @Test
    void aKeyOfTheWrongTypeRollsBackTheRow() {
        executeCommand("XADD", "spring:groups:" + name + "-other", "*", "a", "b");
        assertThatThrownBy(() -> insertRowAndSend(
                        () -> proxied.messageStore(name + "-other").completeGroup("g")))
                .hasMessageContaining("WRONGTYPE");
        assertStored(0);
    }

    @Test
    void aConflictOnAGroupRollsBackTheRow() {
        assertThatThrownBy(() -> insertRowAndSend(() -> {
                    store.getMessageGroup("g");
                    store.addMessageToGroup("g", createMessage(1));
                    runInOtherThread(() -> store.addMessageToGroup("g", createMessage(2)))
                            .join();
                }))
                .isInstanceOf(OptimisticLockingFailureException.class);
        assertStored(0);
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void aRolledBackSavepointDiscardsOnlyItsOwnWrites(boolean writesBeforeSavepoint) {
        Consumer<String> write = payload -> {
            channel.send(createMessage(payload));
            store.addMessageToGroup("g", createMessage(payload));
        };
        List<Object> expected = writesBeforeSavepoint ? List.of("before", "kept") : List.of("kept");
        outer.executeWithoutResult(_ -> {
            if (writesBeforeSavepoint) {
                write.accept("before");
            }
            rollBack(nested, () -> {
                store.removeMessageGroup("g");
                nested.executeWithoutResult(_ -> write.accept("discarded"));
            });
            nested.executeWithoutResult(_ -> write.accept("kept"));
            assertThat(getPayloads(store.getMessagesForGroup("g"))).isEqualTo(expected);
        });
        assertThat(getPayloads(store.getMessagesForGroup("g"))).isEqualTo(expected);
        assertThat(channel.getQueueSize()).isEqualTo(expected.size());
        assertThat(receivePayloads(channel, expected.size())).isEqualTo(expected);
    }

    @Test
    void aMessageReceivedInARolledBackSavepointIsRedelivered() {
        channel.send(createMessage("x"));
        outer.executeWithoutResult(_ -> rollBack(nested, () -> receivePayload(channel)));
        assertThat(receivePayload(channel)).isEqualTo("x");
    }

    @Test
    void aRolledBackDatabaseTransactionInsideAPenstockTransactionDiscardsItsSends() {
        new TransactionTemplate(proxied.transactionManager()).executeWithoutResult(_ -> {
            channel.send(createMessage("kept"));
            rollBack(outer, () -> channel.send(createMessage("discarded")));
        });
        assertThat(channel.getQueueSize()).isOne();
        assertThat(receivePayload(channel)).isEqualTo("kept");
    }
}
