// usage: probe [MODEL]. Misuses the wrapper with a model, or else prints its declarations.
// test_wrappers.py puts this after the wrapper's text, to see its private module, and adds
// `print_declarations`.

fn describe<S, M>(name: &str, start: *const S, member: *const M) {
    let kind = match std::any::type_name::<M>().trim_start_matches('[') {
        type_name if type_name.starts_with('*') => "pointer",
        type_name if type_name.contains("::") => "struct",
        type_name if type_name.starts_with('f') => "real",
        _ => "integer",
    };
    let offset = member as usize - start as usize;
    println!("{name} {offset} {} {kind}", size_of::<M>());
}

macro_rules! print_struct {
    ($name:ident: $($member:ident)*) => {
        // SAFETY: All members are numbers or pointers, so zeros are valid.
        let value: ffi::$name = unsafe { std::mem::zeroed() };
        println!("{} {}", stringify!($name), size_of::<ffi::$name>());
        $(describe(concat!(stringify!($name), ".", stringify!($member)), &value, &value.$member);)*
    };
}

fn misuse(path: &str) -> Result<()> {
    let with_nul = Model::load(format!("{path}\0"), 0).err();
    assert_eq!(with_nul.unwrap().kind, ErrorKind::InvalidArgument);

    let model = Model::load(path, 0)?;
    let plan = model.layers()?[0].unwrap();
    let nothing = model.positions(&Prompt::default())?;
    assert!(plan.tables(&nothing.ids)?.cos.is_empty());
    for ragged in [&[0; 2][..], &[0; 4]] {
        let kind = plan.tables(ragged).unwrap_err().kind;
        assert_eq!(kind, ErrorKind::InvalidArgument);
    }
    #[cfg(use_after_drop)]
    drop(model);
    std::thread::scope(|scope| scope.spawn(|| plan.fields()).join().unwrap())?;
    Ok(())
}

fn main() {
    match std::env::args().nth(1) {
        Some(path) => misuse(&path).unwrap(),
        None => print_declarations(),
    }
}
