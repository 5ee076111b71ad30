//! Who may open a file that holds an archive's content.

use std::fs::{DirBuilder, File};
use std::io;
use std::path::Path;

/// The users who may open a new file or folder, besides its owner.
///
/// A file must never be open to more than its audience, not even just after it is created. Whoever opens a file keeps
/// that access when the file's mode is narrowed later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Audience {
    /// Nobody else.
    Owner,
    /// The users with whom an archive's owner has shared the archive, through its mode and group.
    #[cfg(unix)]
    Shared(unix::Rights),
}

impl Audience {
    /// The users who can reach and open the archive at `path`. If they cannot be determined exactly, the owner alone.
    pub(crate) fn of(path: &Path) -> Self {
        #[cfg(unix)]
        if let Ok(Some(rights)) = unix::Rights::of(path) {
            return Self::Shared(rights);
        }
        #[cfg(not(unix))]
        let _ = path;
        Self::Owner
    }

    /// Creates an empty file, open for reading and writing. It is an error if the name is taken.
    pub(crate) fn create_file(self, path: &Path) -> io::Result<File> {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, self.first_mode(unix::Kind::File));
        let file = options.read(true).write(true).create_new(true).open(path)?;
        #[cfg(unix)]
        if let Self::Shared(rights) = self {
            rights.admit_group(&file, unix::Kind::File);
        }
        Ok(file)
    }

    /// Creates an empty folder. It is an error if the name is taken.
    pub(crate) fn create_folder(self, path: &Path) -> io::Result<()> {
        #[cfg_attr(not(unix), expect(unused_mut))]
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, self.first_mode(unix::Kind::Folder));
        builder.create(path)?;
        #[cfg(unix)]
        if let Self::Shared(rights) = self {
            rights.admit_group(&File::open(path)?, unix::Kind::Folder);
        }
        Ok(())
    }

    /// As [`create_folder`](Self::create_folder). `create` makes the folder with the mode that it is given, and opens it.
    #[cfg(unix)]
    pub(super) fn create_folder_by(self, create: impl FnOnce(u32) -> io::Result<File>) -> io::Result<File> {
        let folder = create(self.first_mode(unix::Kind::Folder))?;
        if let Self::Shared(rights) = self {
            rights.admit_group(&folder, unix::Kind::Folder);
        }
        Ok(folder)
    }

    /// Creates a folder and any that are missing above it. Existing folders stay as they are.
    pub(crate) fn create_folders(self, path: &Path) -> io::Result<()> {
        let missing: Vec<_> =
            path.ancestors().take_while(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()).collect();
        missing.into_iter().rev().try_for_each(|folder| match self.create_folder(folder) {
            // Another process made it meanwhile.
            Err(_) if folder.is_dir() => Ok(()),
            created => created,
        })
    }

    /// Removes an existing folder's rights that exceed this audience's, as is needed after an archive is made private.
    #[cfg(feature = "s3")]
    pub(crate) fn narrow_folder(self, path: &Path) -> io::Result<()> {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, PermissionsExt};
            let folder = path.metadata()?;
            let allowed = match self {
                Self::Shared(rights) if rights.group_id == folder.gid() => {
                    unix::Kind::Folder.mode(rights.group, rights.others)
                }
                _ => self.first_mode(unix::Kind::Folder),
            };
            let beyond = folder.mode() & 0o077 & !allowed;
            if beyond != 0 {
                std::fs::set_permissions(path, PermissionsExt::from_mode(folder.mode() & !beyond))?;
            }
        }
        #[cfg(not(unix))]
        let _ = path;
        Ok(())
    }

    /// The mode with which to create a file. The system may give a new file any group, so the group gets only the
    /// rights that everyone has.
    #[cfg(unix)]
    fn first_mode(self, kind: unix::Kind) -> u32 {
        match self {
            Self::Owner => kind.mode(0, 0),
            Self::Shared(rights) => kind.mode(rights.others, rights.others),
        }
    }
}

/// Gives the private file `successor` the owner, group, mode and access list of the file that it is to replace.
///
/// If `successor` cannot be given the same group, it stays private, because the same mode would let another group in.
pub(crate) fn inherit_access(successor: &File, original: &Path) -> io::Result<()> {
    let metadata = original.metadata()?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only a privileged user can change a file's owner. Any other user stays the owner, and sets only the group.
        let given = fchown(successor, Some(metadata.uid()), Some(metadata.gid()));
        let has_group = given.or_else(|_| fchown(successor, None, Some(metadata.gid()))).is_ok()
            || successor.metadata()?.gid() == metadata.gid();
        if !has_group {
            return Ok(());
        }
        unix::set_access_list(successor, unix::access_list(original)?.as_deref())?;
    }
    successor.set_permissions(metadata.permissions())
}

#[cfg(unix)]
mod unix {
    use std::fs::{File, Permissions};
    use std::io;
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
    use std::path::Path;

    // A mode has these three bits for each of the owner, the group and the others.
    const READ: u32 = 0o4;
    const WRITE: u32 = 0o2;
    const SEARCH: u32 = 0o1;

    #[derive(Clone, Copy)]
    pub(super) enum Kind {
        File,
        Folder,
    }

    impl Kind {
        /// The mode that lets the owner read and write, and gives the group and the others these rights.
        pub(super) fn mode(self, group: u32, others: u32) -> u32 {
            let bits = |rights: u32| match self {
                Self::Folder if rights != 0 => rights | SEARCH,
                _ => rights,
            };
            bits(READ | WRITE) << 6 | bits(group) << 3 | bits(others)
        }
    }

    /// What one group may do, and what everyone may. The group has at least everyone's rights.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Rights {
        pub(super) group_id: u32,
        pub(super) group: u32,
        pub(super) others: u32,
    }

    impl Rights {
        /// The rights that the file at `path` grants, less those of users who cannot pass the folders above it.
        ///
        /// `None` if only the owner is left, or if the file has an access list, which a mode cannot express.
        pub(super) fn of(path: &Path) -> io::Result<Option<Self>> {
            let path = path.canonicalize()?;
            let file = path.metadata()?;
            let mut group = file.mode() >> 3 & (READ | WRITE);
            let mut others = file.mode() & group;
            if group == 0 || access_list(&path)?.is_some() {
                return Ok(None);
            }
            for folder in path.ancestors().skip(1) {
                let metadata = folder.metadata()?;
                let group_passes = metadata.mode() >> 3 & SEARCH != 0 && access_list(folder)?.is_none();
                if !(group_passes && metadata.mode() & SEARCH != 0) {
                    others = 0;
                    if !(group_passes && metadata.gid() == file.gid()) {
                        group = 0;
                    }
                }
            }
            Ok((group != 0).then_some(Self { group_id: file.gid(), group, others }))
        }

        /// Gives `file` the group and its extra rights. A failure is ignored, as the file only stays more private.
        pub(super) fn admit_group(self, file: &File, kind: Kind) {
            if self.group == self.others {
                return;
            }
            // Remove any access list inherited from the folder. Setting the group's bits would bring it into force.
            let _ = set_access_list(file, None).and_then(|()| fchown(file, None, Some(self.group_id))).and_then(|()| {
                let mode = file.metadata()?.mode() | kind.mode(self.group, 0);
                file.set_permissions(Permissions::from_mode(mode))
            });
        }
    }

    /// Where Linux keeps a file's POSIX access list.
    #[cfg(target_os = "linux")]
    const ACCESS_LIST: &str = "system.posix_acl_access";

    #[cfg(target_os = "linux")]
    pub(super) fn access_list(path: &Path) -> io::Result<Option<Vec<u8>>> {
        use rustix::io::Errno;
        // Linux keeps at most 64 KiB in one extended attribute.
        let mut list = Vec::with_capacity(64 << 10);
        match rustix::fs::getxattr(path, ACCESS_LIST, rustix::buffer::spare_capacity(&mut list)) {
            Ok(_) => Ok(Some(list)),
            Err(Errno::NODATA | Errno::OPNOTSUPP) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    #[cfg(target_os = "linux")]
    pub(super) fn set_access_list(file: &File, list: Option<&[u8]>) -> io::Result<()> {
        use rustix::io::Errno;
        match list {
            Some(list) => Ok(rustix::fs::fsetxattr(file, ACCESS_LIST, list, rustix::fs::XattrFlags::empty())?),
            None => match rustix::fs::fremovexattr(file, ACCESS_LIST) {
                Ok(()) | Err(Errno::NODATA | Errno::OPNOTSUPP) => Ok(()),
                Err(error) => Err(error.into()),
            },
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn access_list(_: &Path) -> io::Result<Option<Vec<u8>>> {
        Ok(None)
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn set_access_list(_: &File, _: Option<&[u8]>) -> io::Result<()> {
        Ok(())
    }
}
