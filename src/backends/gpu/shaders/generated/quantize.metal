#pragma STDC FP_CONTRACT OFF
#include <metal_stdlib>
#include <metal_math>
#include <metal_texture>
using namespace metal;
int sum_of_quad_0(int value_0)
{
    int _S1 = (simd_shuffle_xor((value_0), ushort((1U))));
    int _S2 = value_0 + _S1;
    int _S3 = (simd_shuffle_xor((_S2), ushort((2U))));
    return _S2 + _S3;
}
uint2 f32tof16_0(float2 value_1)
{
    thread uint2 result_0;
    int i_0 = int(0);
    for(;;)
    {
        if(i_0 < int(2))
        {
        }
        else
        {
            break;
        }
        result_0[i_0] = (as_type<ushort>((half)((value_1[i_0]))));
        i_0 = i_0 + int(1);
    }
    return result_0;
}
struct Constants_0
{
    ulong arguments_0;
    int variant_0;
    int slice_0;
    int grid_x_0;
    int grid_z_0;
};
struct KernelContext_0
{
    Constants_0 constant* constants_0;
    uint _S4;
    uint _S5;
    array<float, int(64)> threadgroup* of_subgroup_0;
};
float or_else_0(float device* numbers_0, int index_0, float absent_0, KernelContext_0 thread* kernelContext_0)
{
    bool _S6 = numbers_0 != nullptr;
    float device* _S7;
    if(_S6)
    {
        _S7 = numbers_0 + index_0;
    }
    else
    {
        _S7 = (float device*)kernelContext_0->constants_0->arguments_0;
    }
    float number_0 = *_S7;
    float _S8;
    if(_S6)
    {
        _S8 = number_0;
    }
    else
    {
        _S8 = absent_0;
    }
    return _S8;
}
struct Scaling_0
{
    float device* weight_0;
    float device* bias_0;
    int first_weight_0;
    float mean_0;
    float factor_0;
};
struct PlainRow_0
{
    float device* data_0;
};
struct NormArgs_0
{
    bool present_0;
    bool center_0;
    float epsilon_0;
    float device* weight_1;
    float device* bias_1;
    bool per_run_0;
};
struct Team_0
{
    int rank_0;
    int size_0;
};
Scaling_0 Scaling_x24init_0(float device* weight_2, float device* bias_2, int first_weight_1, float mean_1, float factor_1)
{
    thread Scaling_0 _S9;
    (&_S9)->weight_0 = weight_2;
    (&_S9)->bias_0 = bias_2;
    (&_S9)->first_weight_0 = first_weight_1;
    (&_S9)->mean_0 = mean_1;
    (&_S9)->factor_0 = factor_1;
    return _S9;
}
float PlainRow_at_0(const PlainRow_0 thread* this_0, int index_1)
{
    return *(this_0->data_0 + index_1);
}
int Team_share_0(const Team_0 thread* this_1, float value_2, KernelContext_0 thread* kernelContext_1)
{
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if((kernelContext_1->_S4) == 0U)
    {
        uint _S10 = uint(this_1->rank_0) / kernelContext_1->_S5;
        (*kernelContext_1->of_subgroup_0)[_S10] = value_2;
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    uint _S11 = uint(this_1->size_0) / kernelContext_1->_S5;
    return int(_S11);
}
float Team_sum_0(const Team_0 thread* this_2, float value_3, KernelContext_0 thread* kernelContext_2)
{
    float _S12 = simd_sum(value_3);
    int _S13 = Team_share_0(this_2, _S12, kernelContext_2);
    int i_1 = _S13 - int(1);
    float total_0 = 0.0f;
    for(;;)
    {
        if(i_1 >= int(0))
        {
        }
        else
        {
            break;
        }
        float total_1 = total_0 + (*kernelContext_2->of_subgroup_0)[i_1];
        i_1 = i_1 - int(1);
        total_0 = total_1;
    }
    return total_0;
}
Scaling_0 scaling_of_0(const PlainRow_0 thread* row_0, int width_0, const NormArgs_0 thread* norm_0, const Team_0 thread* team_0, int run_0, KernelContext_0 thread* kernelContext_3)
{
    thread Scaling_0 scaling_0;
    float device* _S14 = norm_0->weight_1;
    float device* _S15 = norm_0->bias_1;
    int i_2;
    if(norm_0->per_run_0)
    {
        i_2 = run_0 * width_0;
    }
    else
    {
        i_2 = int(0);
    }
    Scaling_0 _S16 = Scaling_x24init_0(_S14, _S15, i_2, 0.0f, 1.0f);
    scaling_0 = _S16;
    if(!norm_0->present_0)
    {
        return scaling_0;
    }
    if(norm_0->center_0)
    {
        i_2 = team_0->rank_0;
        for(;;)
        {
            if(i_2 < width_0)
            {
            }
            else
            {
                break;
            }
            float _S17 = PlainRow_at_0(row_0, i_2);
            (&scaling_0)->mean_0 = (&scaling_0)->mean_0 + _S17;
            i_2 = i_2 + team_0->size_0;
        }
        float _S18 = Team_sum_0(team_0, (&scaling_0)->mean_0, kernelContext_3);
        (&scaling_0)->mean_0 = _S18 / float(width_0);
    }
    float squares_0 = 0.0f;
    i_2 = team_0->rank_0;
    for(;;)
    {
        if(i_2 < width_0)
        {
        }
        else
        {
            break;
        }
        float _S19 = PlainRow_at_0(row_0, i_2);
        float x_0 = _S19 - (&scaling_0)->mean_0;
        float _S20 = fma(x_0, x_0, squares_0);
        int i_3 = i_2 + team_0->size_0;
        squares_0 = _S20;
        i_2 = i_3;
    }
    float _S21 = Team_sum_0(team_0, squares_0, kernelContext_3);
    (&scaling_0)->factor_0 = rsqrt(_S21 / float(width_0) + norm_0->epsilon_0);
    return scaling_0;
}
struct Rows_0
{
    float device* data_1;
    long stride_0;
};
float device* row_of_0(const Rows_0 thread* rows_0, int row_1)
{
    return rows_0->data_1 + long(row_1) * rows_0->stride_0;
}
PlainRow_0 PlainRow_x24init_0(float device* data_2)
{
    thread PlainRow_0 _S22;
    (&_S22)->data_0 = data_2;
    return _S22;
}
Team_0 Team_x24init_0(int rank_1, int size_1)
{
    thread Team_0 _S23;
    (&_S23)->rank_0 = rank_1;
    (&_S23)->size_0 = size_1;
    return _S23;
}
int parts_of_0(int total_2, int size_2)
{
    int _S24 = (total_2 + size_2 - int(1)) / size_2;
    return _S24;
}
struct Inputs_0
{
    ulong data_3;
    int first_column_0;
    int columns_0;
    bool halves_0;
    int heads_0;
};
ulong first_chunk_of_0(const Inputs_0 thread* inputs_0, int row_2, int head_0)
{
    int _S25 = parts_of_0(inputs_0->columns_0, int(128));
    int _S26;
    if(inputs_0->halves_0)
    {
        _S26 = int(272);
    }
    else
    {
        _S26 = int(176);
    }
    return inputs_0->data_3 + ulong(row_2 * inputs_0->heads_0 + head_0) * ulong(_S25 * _S26);
}
float Scaling_of_0(const Scaling_0 thread* this_3, float x_1, int index_2, KernelContext_0 thread* kernelContext_4)
{
    float _S27 = (x_1 - this_3->mean_0) * this_3->factor_0;
    int _S28 = this_3->first_weight_0 + index_2;
    float _S29 = or_else_0(this_3->weight_0, _S28, 1.0f, kernelContext_4);
    float _S30 = _S27 * _S29;
    float _S31 = or_else_0(this_3->bias_0, _S28, 0.0f, kernelContext_4);
    return _S30 + _S31;
}
int size_bits_0(float x_2)
{
    return (as_type<int>((x_2))) & int(2147483647);
}
int size_bits_1(float4 x_3)
{
    return max(max(size_bits_0(x_3.x), size_bits_0(x_3.y)), max(size_bits_0(x_3.z), size_bits_0(x_3.w)));
}
int largest_of_quad_0(int value_4)
{
    int _S32 = (simd_shuffle_xor((value_4), ushort((1U))));
    int _S33 = max(value_4, _S32);
    int _S34 = (simd_shuffle_xor((_S33), ushort((2U))));
    return max(_S33, _S34);
}
float inverse_or_zero_0(float scale_0)
{
    float _S35;
    if(scale_0 > 1.00000000317107685e-30f)
    {
        _S35 = 1.0f / scale_0;
    }
    else
    {
        _S35 = 0.0f;
    }
    return _S35;
}
int half_codes_offset_0(int part_0, int step_0)
{
    return int(16) * ((step_0 / int(2) * int(4) + part_0) * int(2) + step_0 % int(2));
}
uint to_halves_0(float2 pair_0)
{
    uint2 values_0 = f32tof16_0(pair_0);
    return ((values_0.x) & 65535U) | ((values_0.y) << 16U);
}
int byte_codes_offset_0(int part_1, int step_1)
{
    return int(8) * (part_1 * int(4) + step_1);
}
uint to_bytes_0(int4 four_0)
{
    return uint(((((four_0.x) & int(255)) | (((four_0.y) & int(255)) << 8U)) | (((four_0.z) & int(255)) << 16U)) | ((four_0.w) << 24U));
}
struct RowInfo_0
{
    int position_0;
    array<int, int(2)> tables_0;
    int source_0;
    int token_0;
};
struct SnapshotInfo_0
{
    int tokens_0;
    ulong slot_0;
};
struct SpanInfo_0
{
    int first_row_0;
    int tokens_1;
    int position_1;
    int snapshot_count_0;
    SnapshotInfo_0 device* snapshots_0;
    ulong slot_1;
};
struct List_0
{
    SpanInfo_0 device* at_0;
    int count_0;
};
struct KvSplit_0
{
    int row_3;
    int position_2;
    int table_0;
    int split_0;
    int first_0;
    int count_1;
};
struct List_1
{
    KvSplit_0 device* at_0;
    int count_0;
};
struct QueryRun_0
{
    int first_row_1;
    int tokens_2;
};
struct List_2
{
    QueryRun_0 device* at_0;
    int count_0;
};
struct Batch_0
{
    int count_2;
    int top_k_0;
    RowInfo_0 device* rows_1;
    ulong device* pages_0;
    List_0 spans_0;
    array<List_1, int(2)> splits_0;
    List_2 runs_0;
};
struct Source_0
{
    Rows_0 in_0;
    int width_1;
    NormArgs_0 norm_1;
};
struct QuantizeArgs_0
{
    Batch_0 device* batch_0;
    int rows_per_token_0;
    Source_0 source_1;
    array<Inputs_0, int(4)> inputs_1;
};
struct HalfInputs_0
{
    array<array<array<array<array<uint, int(2)>, int(2)>, int(2)>, int(4)>, int(2)> codes_0;
    array<float, int(4)> scales_0;
};
struct ByteInputs_0
{
    array<array<array<uint, int(2)>, int(4)>, int(4)> codes_1;
    array<float, int(4)> scales_1;
    array<float, int(4)> sums_0;
    array<float, int(4)> first_half_sums_0;
};
[[kernel]] void main_0(uint3 sv_groupthreadid_0 [[thread_position_in_threadgroup]], uint3 block_0 [[threadgroup_position_in_grid]], uint _builtinWaveLaneIndex_0 [[thread_index_in_simdgroup]], uint _builtinWaveLaneCount_0 [[threads_per_simdgroup]], Constants_0 constant* constants_1 [[buffer(0)]])
{
    thread KernelContext_0 kernelContext_5;
    (&kernelContext_5)->constants_0 = constants_1;
    threadgroup array<float, int(64)> of_subgroup_1;
    (&kernelContext_5)->of_subgroup_0 = &of_subgroup_1;
    uint sv_groupindex_0 = (sv_groupthreadid_0[int(2)] + sv_groupthreadid_0[int(1)]) * 256U + sv_groupthreadid_0[int(0)];
    int3 block_1 = int3(block_0);
    (&kernelContext_5)->_S4 = _builtinWaveLaneIndex_0;
    (&kernelContext_5)->_S5 = _builtinWaveLaneCount_0;
    QuantizeArgs_0 device* args_0 = (QuantizeArgs_0 device*)constants_1->arguments_0;
    Inputs_0 inputs_2 = args_0->inputs_1[block_1.y];
    int _S36 = block_1.x;
    bool _S37;
    if(_S36 >= (args_0->batch_0->count_2 * args_0->rows_per_token_0))
    {
        _S37 = true;
    }
    else
    {
        _S37 = (block_1.z) >= (inputs_2.heads_0);
    }
    if(_S37)
    {
        return;
    }
    thread Rows_0 _S38 = (&args_0->source_1)->in_0;
    float device* _S39 = row_of_0(&_S38, _S36);
    PlainRow_0 row_4 = PlainRow_x24init_0(_S39);
    int _S40 = (&args_0->source_1)->width_1;
    NormArgs_0 _S41 = (&args_0->source_1)->norm_1;
    Team_0 _S42 = Team_x24init_0(sv_groupindex_0, int(256));
    thread PlainRow_0 _S43 = row_4;
    thread NormArgs_0 _S44 = _S41;
    thread Team_0 _S45 = _S42;
    Scaling_0 _S46 = scaling_of_0(&_S43, _S40, &_S44, &_S45, int(0), &kernelContext_5);
    int _S47 = block_1.z;
    int _S48 = inputs_2.first_column_0 + _S47 * inputs_2.columns_0;
    int _S49 = sv_groupindex_0 % int(4);
    int _S50 = sv_groupindex_0 / int(4) % int(4);
    thread Inputs_0 _S51 = inputs_2;
    ulong _S52 = first_chunk_of_0(&_S51, _S36, _S47);
    int chunk_0 = sv_groupindex_0 / int(16);
    for(;;)
    {
        int _S53 = chunk_0 * int(128);
        if(_S53 < (inputs_2.columns_0))
        {
        }
        else
        {
            break;
        }
        thread array<float4, int(2)> x_4;
        int i_4 = int(0);
        for(;;)
        {
            if(i_4 < int(8))
            {
            }
            else
            {
                break;
            }
            int _S54 = i_4 % int(4);
            int column_0 = _S53 + _S50 * int(32) + i_4 / int(4) * int(16) + int(4) * _S49 + _S54;
            float _S55;
            if(column_0 < (inputs_2.columns_0))
            {
                int _S56 = _S48 + column_0;
                thread PlainRow_0 _S57 = row_4;
                float _S58 = PlainRow_at_0(&_S57, _S56);
                thread Scaling_0 _S59 = _S46;
                float _S60 = Scaling_of_0(&_S59, _S58, _S56, &kernelContext_5);
                _S55 = _S60;
            }
            else
            {
                _S55 = 0.0f;
            }
            x_4[i_4 / int(4)][_S54] = _S55;
            i_4 = i_4 + int(1);
        }
        int _S61 = largest_of_quad_0(max(size_bits_1(x_4[int(0)]), size_bits_1(x_4[int(1)])));
        float scale_1 = (as_type<float>((_S61))) * 0.0078740157186985f;
        float4 _S62 = float4(inverse_or_zero_0(scale_1)) ;
        float4 early_0 = x_4[int(0)] * _S62;
        float4 late_0 = x_4[int(1)] * _S62;
        if(inputs_2.halves_0)
        {
            HalfInputs_0 device* place_0 = (HalfInputs_0 device*)_S52 + chunk_0;
            *(packed_uint4 device*)((ulong)place_0 + ulong(half_codes_offset_0(_S49, _S50))) = packed_uint4(uint4(to_halves_0(early_0.xy), to_halves_0(early_0.zw), to_halves_0(late_0.xy), to_halves_0(late_0.zw))) ;
            if(_S49 == int(0))
            {
                place_0->scales_0[_S50] = scale_1;
            }
            chunk_0 = chunk_0 + int(16);
            continue;
        }
        ByteInputs_0 device* place_1 = (ByteInputs_0 device*)_S52 + chunk_0;
        int4 _S63 = int4(round(early_0));
        int4 _S64 = int4(round(late_0));
        *(packed_uint2 device*)((ulong)place_1 + ulong(byte_codes_offset_0(_S49, _S50))) = packed_uint2(uint2(to_bytes_0(_S63), to_bytes_0(_S64))) ;
        int early_sum_0 = sum_of_quad_0(_S63.x + _S63.y + _S63.z + _S63.w);
        int late_sum_0 = sum_of_quad_0(_S64.x + _S64.y + _S64.z + _S64.w);
        if(_S49 == int(0))
        {
            place_1->scales_1[_S50] = scale_1;
            place_1->sums_0[_S50] = float(early_sum_0 + late_sum_0) * scale_1;
            place_1->first_half_sums_0[_S50] = float(early_sum_0) * scale_1;
        }
        chunk_0 = chunk_0 + int(16);
    }
    return;
}
