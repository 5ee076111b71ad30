//! Lists of digests, as people and their tools save them.

use romdb::{Digest, ErrorKind, parse_digest_list};

use crate::site::*;

/// `list` with the hex of two digests in place of `<a>` and `<b>`, or in upper case of `<A>` and `<B>`.
fn filled(list: &str) -> String {
    let [a, b] = digests().map(|digest| digest.to_hex());
    list.replace("<A>", &a.to_uppercase()).replace("<B>", &b.to_uppercase()).replace("<a>", &a).replace("<b>", &b)
}

fn digests() -> [Digest; 2] {
    ["a", "b"].map(Digest::of)
}

#[test]
fn every_usual_form_gives_the_same_digests() {
    let lists = [
        "<a>\n<b>",
        "\n\n  <A>\t\n\n<B>\n\n",
        "sha256:<a>\nSHA256:<B>\n",
        "\"<a>\",\n'<b>'\n",
        "# was <b>\n<a> # was <b>\n<b>\n",
        "<a>  notes, v2.txt\n<b> *<a>\n",
        "\\<a>  back\\\\slash\\nline\n<b>  -\n",
        "SHA256 (a (1) = b.txt) = <a>\n\\SHA256 (x\\ny) = <b>\n",
        "SHA2-256(<b>)= <a>\n(stdin)= <b>\n",
        "<a> a.txt\n<b>\tb.txt\n",
        "<a>\n\u{feff}<b>\n",
        "sha256\n<a>\n<b>\n",
        "path,digest\n<b>,sha256:<a>\n\"#two\nlines, too\",sha256:<b>\n",
        "sep=;\nName;SHA256\na,b;<a>\n;\n# a note\nName;SHA256\nb;<b>\n",
        "#TYPE FileHashInfo\n\"Algorithm\",\"Hash\",\"Path\"\n\"SHA256\",\"<A>\",\"C:\\a\"\n\"SHA256\",\"<B>\",\"C:\\b\"\n",
        "file\thash\na\t<a>\nb\t<b>\n",
    ];
    for list in lists.map(filled) {
        for text in ["\n", "\r\n", "\r"].map(|end| list.replace('\n', end)) {
            let marked = format!("\u{feff}{text}");
            let utf16 = |order: fn(u16) -> [u8; 2]| Vec::from_iter(marked.encode_utf16().flat_map(order));
            for bytes in [text.clone().into(), marked.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
            {
                assert_eq!(parse_digest_list(&bytes).expect(&text), digests(), "{text:?}");
            }
        }
    }
}

#[test]
fn a_file_name_need_not_be_utf8() {
    let list = [
        filled("<a>  caf").as_bytes(),
        b"\xe9\n",
        filled("SHA256 (").as_bytes(),
        b"\xff",
        filled(") = <b>").as_bytes(),
    ]
    .concat();
    assert_eq!(parse_digest_list(&list).unwrap(), digests());
}

#[test]
fn a_line_that_is_not_exactly_one_digest_is_refused_by_its_number() {
    let lists = [
        ("<a>\r\n\r\n<b>0\r\n", 3),
        ("<a>\n<a><b>  sha512.txt\n", 2),
        ("<a> <b>\n", 1),
        ("<a>,<b>\n", 1),
        ("<a>  a\0<b>  b\0", 1),
        ("d41d8cd98f00b204e9800998ecf8427e  <a>\n", 1),
        ("<a>\nSHA3-256(f)= <b>\n", 2),
        ("<a>\rsha256sum: docs: Is a directory\r", 2),
        ("path,digest\r\na,<a>\r\n\r\nb,\r\n", 4),
        ("digest,path\n<a>,\"a\n<b>,b\n", 2),
        ("path,digest\n#a,<a>\n#b,12\n", 3),
    ];
    for (list, line) in lists {
        let error = parse_digest_list(filled(list).as_bytes()).expect_err(list);
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.message().starts_with(&format!("line {line} ")), "{list:?}: {error}");
    }
}

#[test]
fn a_list_with_no_digest_does_not_pass_as_all_present() {
    let site = Site::new();
    for list in ["", "\u{feff}\r\n", "# nothing\n", "path,digest\n"] {
        let error = site.pipe(&["has", "--json"], list).exits(5).error();
        assert_eq!(error["message"], "standard input: the list has no digest");
    }
}

#[test]
fn a_list_past_the_limit_is_refused() {
    let site = Site::new();
    let list = std::fs::File::create(site.path("list")).unwrap();
    list.set_len(romdb::limits::DIGEST_LIST_BYTES as u64 + 1).unwrap();
    assert_eq!(site.error(&["has", "list"], 5)["kind"], "limit");
}

#[test]
fn a_bad_line_stops_has_before_any_answer() {
    let site = Site::new();
    let done = site.run(&["has", site.write("list", format!("{}\nnonsense\n", Digest::of(POLICY_TEXT)))]).exits(5);
    assert!(done.stdout.is_empty() && done.stderr.contains("list: line 2 "), "{}", done.stderr);
}
