//! The systemd unit's command, user and confinement, applied by other means, since no systemd runs in a test.

use std::fs;
use std::os::unix::fs::MetadataExt;

use ripplestream_testing::program;

use crate::support::{Desk, Hub, readings};

const UNIT: &str = include_str!("../../../packaging/ripplestream-agent.service");
/// Stands for the unit's user, whom the test must not create.
const NOBODY: u32 = 65_534;

fn setting(key: &str) -> &str {
    UNIT.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('=')).unwrap()
}

#[test]
fn the_units_user_reads_its_key_file_and_writes_a_core_folder() {
    let desk = Desk::new();
    let Some(hub) = program("unshare").and(program("setpriv")).and_then(|_| Hub::mqtt(&desk)) else { return };
    if fs::metadata(desk.path("")).unwrap().uid() != 0 {
        return eprintln!("skipped, because only root can become another user");
    }
    assert_eq!(["ProtectSystem", "PrivateTmp", "NoNewPrivileges"].map(setting), ["full", "yes", "yes"]);
    let (state, cache) = (setting("StateDirectory"), setting("CacheDirectory"));
    let top = format!("store = \"/var/lib/{state}/edge\"\npush = \"/srv/core\"\ninterval = \"200ms\"");
    let login = "username = \"gate\"\npassword_file = \"/etc/ripplestream/client.key\"";
    fs::write(desk.path("agent.toml"), format!("{top}\n{}\n{login}", hub.source())).unwrap();
    fs::write(desk.path("client.key"), "secret").unwrap();
    // All of this is in a mount namespace of its own. The first lines follow the unit's instructions.
    let script = format!(
        "set -e
        mkdir etc work core
        mount -t overlay -o lowerdir=/etc,upperdir=etc,workdir=work none /etc
        for folder in /usr/local/bin /var/lib /var/cache /srv; do mount -t tmpfs -o mode=755 none $folder; done
        touch /usr/local/bin/ripplestream && mount --bind {binary} /usr/local/bin/ripplestream
        install -d -m 750 -g {NOBODY} /etc/ripplestream
        install -m 640 -g {NOBODY} agent.toml client.key /etc/ripplestream
        install -d -o {NOBODY} -g {NOBODY} core /srv/core /var/lib/{state} /var/cache/{cache}
        mount --bind core /srv/core
        for folder in /usr /etc; do mount --rbind $folder $folder && mount -o remount,bind,ro $folder; done
        cd / && mount -t tmpfs none /tmp
        exec setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups --no-new-privs env -i {environment} {start}",
        binary = env!("CARGO_BIN_EXE_ripplestream"),
        environment = setting("Environment"),
        start = setting("ExecStart"),
    );
    let mut command = desk.command("unshare", "--mount sh -c");
    command.arg(script);
    let agent = desk.spawn_command(command);
    desk.until_logged("connected");
    hub.publish("boiler", readings(0..20));
    desk.until_at_core(&hub.topic("boiler"), 20);
    agent.terminate();
    assert!(!desk.log().contains("WARN") && !desk.log().contains("ERROR"), "{}", desk.log());
}
