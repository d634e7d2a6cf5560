"""Made-up releases of the public sources of findings, each with three images that are kept."""

import gzip
import json

from cxrprep.manifests.columns import FINDINGS
from cxrprep.pipeline.sources.described.description import load
from cxrprep.pipeline.sources.rsna import MAPPING
from tests.dicom_files import write_dicom
from tests.pipeline.sources.trees import PIXELS, film, put

NIH_HEADER = "Image Index,Finding Labels,Follow-up #,Patient ID,Patient Age,Patient Gender,View Position\n"
EXAMS = [f"{number:08}-aaaa-4bbb-8ccc-0123456789ab" for number in range(3)]


def films(root, paths, tables=None):
    put(root, {path: film(seed) for seed, path in enumerate(paths)} | (tables or {}))


def dicoms(root, paths):
    for number, path in enumerate(paths):
        tags = {"PatientSex": "FMF"[number], "PatientAge": f"04{number}Y", "ViewPosition": "PA"}
        write_dicom(root / path, PIXELS // (number + 1), PatientID=EXAMS[number], **tags)


def nih(root):
    table = "00000001_000.png,Effusion|Mass,0,1,058Y,M,PA\n00000001_001.png,No Finding,1,1,59,M,AP\n"
    table += "00000013_008.png,Nodule,8,13,412,F,PA\n"
    images = ["001/images/00000001_000.png", "001/images/00000001_001.png", "002/images/00000013_008.png"]
    lists = {
        "train_val_list.txt": "00000001_000.png\n00000001_001.png",
        "test_list.txt": "00000013_008.png\n",
    }
    films(root, [f"images_{image}" for image in images], {"Data_Entry_2017.csv": NIH_HEADER + table, **lists})


def rsna_mapping(root):
    images = ["00000001_001.png", "00000077_000.png", "00000077_003.png"]
    mapping = [{"subset_img_id": exam, "img_id": image} for exam, image in zip(EXAMS, images, strict=True)]
    put(root, {f"{MAPPING}.json": json.dumps(mapping)})


def rsna(root):
    a, b, c = EXAMS
    dicoms(root, [f"stage_2_train_images/{exam}.dcm" for exam in EXAMS])
    labels = f"patientId,x,y,width,height,Target\n{a},,,,,0\n{b},1,1,2,2,1\n{b},5,5,2,2,1\n{c},,,,,0\n"
    classes = (
        f"patientId,class\n{a},Normal\n{b},Lung Opacity\n{b},Lung Opacity\n{c},No Lung Opacity / Not Normal\n"
    )
    put(root, {"stage_2_train_labels.csv": labels, "stage_2_detailed_class_info.csv": classes})


def kermany(root):
    images = [
        "train/PNEUMONIA/person1_bacteria_1",
        "test/PNEUMONIA/person1_virus_6",
        "val/NORMAL/NORMAL2-IM-1427-0001",
    ]
    for top in ("chest_xray", "chest_xray/chest_xray", "chest_xray/__MACOSX/chest_xray"):
        films(root / top, [f"{image}.jpeg" for image in images])


def mimic(root):
    lines = ["a,10000032,501,PA,21820506", "b,10000032,501,LATERAL,21820506", "c,10000032,502,AP,21830101"]
    lines += ["d,19000001,503,AP,21500101", "e,19000001,503,,21500101"]
    cells = [line.split(",") for line in lines]
    headings = ",".join(name.replace("_", " ").title() for name in FINDINGS)
    tables = {
        "metadata": ["dicom_id,subject_id,study_id,ViewPosition,StudyDate", *lines],
        "chexpert": [
            f"subject_id,study_id,{headings}",
            "10000032,501.0,1.0" + "," * 13,
            "19000001,503,,,-1.0" + ",0.0" * 11,
        ],
        "split": ["dicom_id,split", "a,train", "b,train", "c,train", "d,validate", "e,validate"],
    }
    packed = {f"mimic-cxr-2.0.0-{n}.csv.gz": gzip.compress("\n".join(t).encode()) for n, t in tables.items()}
    people = "subject_id,gender,anchor_age,anchor_year\n10000032,F,52,2180\n19000001,M,91,2149\n"
    paths = [f"files/p{patient[:2]}/p{patient}/s{study}/{image}.jpg" for image, patient, study, *_ in cells]
    films(root, paths, packed | {"patients.csv": people})


def padchest(root):
    table = (
        ",ImageID,ImageDir,StudyDate_DICOM,PatientID,PatientBirth,PatientSex_DICOM,Projection,Manufacturer_DICOM,"
        "MethodLabel,Labels\n"
        "0,a.png,0,20140915,839860488694292331637988235681460987,1930.0,F,PA,Philips,Physician,['normal']\n"
        "1,b.png,0,20140915,839860488694292331637988235681460987,1930.0,F,L,Philips,Physician,['normal']\n"
        "2,c.png,1,20100101,839860488694292331637988235681460988,,M,AP_horizontal,Philips,RNN_model,"
        "\"['lobar atelectasis', ' pulmonary mass', '', 'kyphosis']\"\n"
        "3,d.png,54,20100101,7,2000.0,nan,AP,Philips,RNN_model,\"['unchanged', 'pacemaker']\"\n"
    )
    films(
        root,
        ["a.png", "b.png", "c.png", "d.png"],
        {"PADCHEST_chest_x_ray_images_labels_160K_01.02.19.csv": table},
    )


def vindr(root):
    names = [name for name in load("vindr").tables[0].findings if name != "fracture"]

    def line(start, *present):
        return ",".join([start, *(str(int(name in present)) for name in names)])

    train = [
        f"image_id,rad_id,{','.join(names)}",
        line("a,R1", "rib_fracture", "edema"),
        line("a,R2", "clavicle_fracture"),
    ]
    train += [line("a,R3", "no_finding"), line("b,R1", "edema"), line("b,R2", "no_finding")]
    test = [f"image_id,{','.join(names)}", line("c", "edema")]
    dicoms(root, ["train/a.dicom", "train/b.dicom", "test/c.dicom"])
    put(
        root / "annotations",
        {"image_labels_train.csv": "\n".join(train), "image_labels_test.csv": "\n".join(test)},
    )
