package penstock.spring.store;

import java.util.List;
import java.util.OptionalLong;
import java.util.UUID;
import penstock.spring.wire.Command;

/** A write to a group whose reply the caller does not need, so it can be deferred. */
sealed interface GroupChange permits HeaderUpdate, GroupChange.RemoveMembers, GroupChange.DeleteGroup {
    void applyTo(Groups groups, UUID group);

    Command toCommand(GroupCommands commands, UUID group, OptionalLong version);

    record RemoveMembers(List<UUID> ids) implements GroupChange {
        @Override
        public void applyTo(Groups groups, UUID group) {
            groups.removeMembers(group, ids);
        }

        @Override
        public Command toCommand(GroupCommands commands, UUID group, OptionalLong version) {
            return commands.createRemove(group, ids, version);
        }
    }

    record DeleteGroup() implements GroupChange {
        @Override
        public void applyTo(Groups groups, UUID group) {
            groups.deleteGroup(group);
        }

        @Override
        public Command toCommand(GroupCommands commands, UUID group, OptionalLong version) {
            return commands.createDelete(group, version);
        }
    }
}
