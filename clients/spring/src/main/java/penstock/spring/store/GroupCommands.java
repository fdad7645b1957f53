package penstock.spring.store;

import java.util.List;
import java.util.OptionalLong;
import java.util.UUID;
import penstock.spring.wire.Command;

/** Creates the commands that write to one store key. A {@code version} makes a write conditional. */
record GroupCommands(String key) {
    /** Without a target, the daemon only stores SIZE. A release strategy then need not read the first message. */
    Command createAdd(UUID group, Member member, OptionalLong version) {
        Command add = new Command("MG.ADD", key, group, member.id());
        if (member.sequenceSize() > 0) {
            add.with("SIZE", member.sequenceSize());
        }
        appendCondition(add, version).with("FIELDS").withFields(member.fields());
        return member.encodedGroupId() == null ? add : add.with(Member.GROUP_ID_FIELD, member.encodedGroupId());
    }

    Command createUpdate(UUID group, HeaderUpdate update, OptionalLong version) {
        return appendCondition(new Command("MG.SET", key, group).with(update.toArguments()), version);
    }

    Command createRemove(UUID group, List<UUID> ids, OptionalLong version) {
        return appendCondition(new Command("MG.DEL", key, group).withIds(ids), version);
    }

    Command createDelete(UUID group, OptionalLong version) {
        return appendCondition(new Command("MG.DEL", key, group, "GROUP"), version);
    }

    private static Command appendCondition(Command command, OptionalLong version) {
        version.ifPresent(expected -> command.with("IF", expected));
        return command;
    }
}
