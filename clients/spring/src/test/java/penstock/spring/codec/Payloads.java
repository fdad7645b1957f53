package penstock.spring.codec;

import com.fasterxml.jackson.annotation.JsonProperty;
import java.io.Serializable;
import java.math.BigDecimal;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** Application classes for the codec tests. */
@SuppressWarnings("serial")
final class Payloads {
    static final String TRUSTED_TYPES = "penstock.spring.codec.Payloads$*";

    private Payloads() {}

    record Order(String item, BigDecimal price, Map<String, Object> notes) implements Serializable {}

    record Envelope<T>(@JsonProperty("content") T body) implements Serializable {}

    sealed interface Payment extends Serializable {}

    record Card(String number, long limit) implements Payment {}

    record Cash(int cents) implements Payment {}

    record Purchase(Payment payment, List<Payment> refunds) implements Serializable {}

    enum Colour {
        RED {},
        BLUE
    }

    /** Has a private field without a getter, and an {@code equals} that ignores it. */
    static class Account implements Serializable {
        public String owner;
        private long balance;

        Account() {}

        Account(String owner, long balance) {
            this.owner = owner;
            this.balance = balance;
        }

        @Override
        public boolean equals(Object other) {
            return other instanceof Account account && Objects.equals(owner, account.owner);
        }

        @Override
        public int hashCode() {
            return Objects.hashCode(owner);
        }

        @Override
        public String toString() {
            return owner + " has " + balance;
        }
    }

    /** Has no constructor that Jackson can call, and hides a field of its superclass. */
    static final class SavingsAccount extends Account {
        private final long balance;

        SavingsAccount(String owner, long baseBalance, long balance) {
            super(owner, baseBalance);
            this.balance = balance;
        }

        @Override
        public String toString() {
            return super.toString() + " and " + balance;
        }
    }

    static final class OutOfStockException extends RuntimeException {
        final long itemId;

        OutOfStockException(long itemId, Throwable cause) {
            super("item " + itemId, cause);
            this.itemId = itemId;
        }
    }
}
