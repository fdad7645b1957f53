package penstock.spring.store;

import java.util.OptionalLong;
import java.util.UUID;
import org.springframework.util.Assert;
import penstock.spring.wire.Command;

/** A change to a group's header. */
sealed interface HeaderUpdate extends GroupChange {
    /** Returns its options of {@code MG.SET}. */
    Object[] toArguments();

    @Override
    default void applyTo(Groups groups, UUID group) {
        groups.updateHeader(group, this);
    }

    @Override
    default Command toCommand(GroupCommands commands, UUID group, OptionalLong version) {
        return commands.createUpdate(group, this, version);
    }

    record Complete() implements HeaderUpdate {
        @Override
        public Object[] toArguments() {
            return new Object[] {"COMPLETE"};
        }
    }

    record LastSequence(int number) implements HeaderUpdate {
        public LastSequence {
            Assert.isTrue(number >= 0, () -> "A sequence number cannot be negative, but got " + number);
        }

        @Override
        public Object[] toArguments() {
            return new Object[] {"LASTSEQ", number};
        }
    }

    /** @param text null clears the condition */
    record Condition(String text) implements HeaderUpdate {
        @Override
        public Object[] toArguments() {
            return text == null ? new Object[] {"NOCONDITION"} : new Object[] {"CONDITION", text};
        }
    }
}
