//! Which inputs go into which streams, and what is said about that.

use image::RgbImage;

use crate::support::{Desk, notices};

#[test]
fn files_of_one_name_from_two_places_get_a_notice_that_names_both() {
    for flags in ["", "--key sensor"] {
        let desk = Desk::new();
        let ingest = |path: &str, rows: &str| {
            desk.save(path, format!("sensor,v\n{rows}"));
            let said = notices(&desk.run(&format!("ingest store {path} {flags}")));
            said.lines().filter(|line| line.contains("came from")).collect::<String>()
        };
        assert_eq!(ingest("a/data.csv", "x,1\ny,2\n"), "");
        assert_eq!(ingest("./a/data.csv", "x,3\ny,4\n"), "");
        assert_eq!(ingest("a/../a/data.csv", "x,5\ny,6\n"), "");
        assert_eq!(ingest("grown/data.csv", "x,5\ny,6\nx,7\ny,8\n"), "");
        desk.run("prune store --max-size 1B --discard unreplicated");
        let notice = ingest("b/data.csv", "x,9\ny,10\n");
        assert!(
            notice.starts_with(r#"b/data.csv was added to stream "data", which came from grown/data.csv;"#)
        );
    }
}

#[test]
fn a_stream_that_was_named_or_removed_gets_no_notice() {
    let desk = Desk::new();
    for (folder, value) in [("a", 1), ("b", 2), ("c", 3)] {
        desk.save(&format!("{folder}/data.csv"), format!("v\n{value}\n"));
    }
    desk.run("ingest store a");
    assert_eq!(notices(&desk.run("ingest store b/data.csv --stream data")), "");
    desk.run("remove store --stream data");
    assert_eq!(notices(&desk.run("ingest store c")), "");
}

#[test]
fn what_lies_below_a_folder_of_frames_is_stored_or_listed() {
    let desk = Desk::new();
    desk.save("camera/logs/m.csv", "v\n1\n");
    desk.save("camera/logs/notes.bin", [1, 2, 3]);
    desk.save("camera/beside.csv", "v\n2\n");
    for frame in 0..4 {
        RgbImage::new(32, 32).save(desk.path(&format!("camera/{frame}.png"))).unwrap();
    }
    let said = notices(&desk.run("ingest store camera"));
    assert!(said.contains("camera/beside.csv") && said.contains("camera/logs/notes.bin"), "{said}");
    assert_eq!(desk.export("logs/m", "csv"), "v\n1\n");

    let joined = desk.run("ingest other camera --stream door");
    assert_eq!(joined["items"], 4);
    assert!(notices(&joined).contains("camera/logs/m.csv"));
}

#[test]
fn one_relative_path_from_two_folders_gets_a_notice() {
    let desk = Desk::new();
    let ingest = |folder: &str, value: u32| {
        std::fs::create_dir_all(desk.path(folder)).unwrap();
        std::fs::write(desk.path(folder).join("data.csv"), format!("level\n{value}\n")).unwrap();
        let mut command = desk.command(env!("CARGO_BIN_EXE_ripplestream"), "ingest ../store data.csv");
        String::from_utf8(command.current_dir(desk.path(folder)).output().unwrap().stderr).unwrap()
    };
    assert_eq!([ingest("a", 1), ingest("a", 2)], ["", ""]);
    assert!(ingest("b", 3).contains("which came from data.csv in another folder"));
}

#[test]
fn an_input_whose_rows_are_gone_is_not_said_to_be_held() {
    let desk = Desk::new();
    std::fs::write(desk.path("data.csv"), "level\n1\n").unwrap();
    desk.run("ingest store data.csv");
    desk.run("prune store --older-than 0s --discard unreplicated");
    assert!(notices(&desk.run("ingest store data.csv")).contains("has since pruned or lost some rows"));
}
